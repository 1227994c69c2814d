// Reads vcsync's records in their stored format, without the product's code.
import { gunzipSync } from 'node:zlib';
import type { Api } from '../../../support/api.js';
import { differs } from '../../books.js';
import { HOST_NAMESPACE, TENANT } from '../../layout.js';
import type { World } from '../scenario.js';

export async function recordAt(api: Api, namespace: string, name: string): Promise<any> {
  const secret = await api.get('secrets', namespace, name);
  return secret && JSON.parse(gunzipSync(Buffer.from(secret.data['record.json.gz'], 'base64')).toString());
}

export const tenantRecord = async ({ host }: World) => recordAt(host, HOST_NAMESPACE, `vcsync.tenant.${TENANT}`);

export const problemStatesOf = (record: any): string[] =>
  Object.values<any[]>(record?.verdicts ?? {}).flatMap((problems) => problems.map(({ state }) => state));

/** The record must have no replace in progress, and just these problems. */
export function* checkRecord(record: any, problemStates: readonly string[] = []) {
  yield* differs('the list of replaces in progress', Object.keys(record?.replacing ?? {}), []);
  yield* differs('the list of recorded problems', problemStatesOf(record), problemStates);
}
