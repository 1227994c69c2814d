import { LRUCache } from 'lru-cache';
import { asRefusal } from '../../../converge/probes.js';
import { SECRETS } from '../../../converge/record/store.js';
import { parsePaths } from '../../../json/path.js';
import { at, listAt, numberAt, textAt, type Json, type JsonObject } from '../../../json/value.js';
import { atMost } from '../../../kube/bounded.js';
import { hasCode } from '../../../kube/errors.js';
import type { KubeObject, ObjectName } from '../../../kube/object.js';
import { editAt } from '../editing.js';
import { Awaiting, Untranslatable, type Companion, type SyncContext } from '../../kind.js';
import { UID_MARK } from '../../mapping/names.js';
import { PODS, SERVICE_ACCOUNTS } from '../../resources.js';
import { hasEnded, isPastWaiting } from './lifecycle.js';
import { admit } from './security.js';

const PURPOSE = 'tokens';
/** As the kubelet does: at four fifths of a token's life, and daily at least. */
const RENEW_AT = 0.8;
const MAX_AGE_SECONDS = 24 * 3600;
const READABLE = 0o444;
const REST_MS = 60_000;

/** The keys of tokens that were due as soon as they were issued, since our clock is far ahead of the server's. */
const resting = new LRUCache<string, true>({ ...atMost(100_000), ttl: REST_MS });

export const accountOf = (pod: KubeObject): string => textAt(pod, 'spec', 'serviceAccountName') ?? 'default';

/** With the Pod's UID in it, so that a re-created Pod can never mount the token of the one before. */
function keyOf(pod: KubeObject, volume: Json, index: number): string {
  return `${pod.metadata.uid ?? ''}.${textAt(volume, 'name') ?? ''}.${index}`;
}

function projectionsOf(pod: KubeObject): { key: string; projection: Json }[] {
  return listAt(pod, 'spec', 'volumes').flatMap((volume) =>
    listAt(volume, 'projected', 'sources').flatMap((source, index) => {
      const projection = at(source, 'serviceAccountToken');
      return projection ? [{ key: keyOf(pod, volume, index), projection }] : [];
    }),
  );
}

/** When a stored token is to be renewed: at once where it is missing, damaged or of another account. */
function renewalMs(stored: string | undefined, accountUid: string | undefined, lifeSeconds: number): number {
  let claims: Json;
  try {
    claims = JSON.parse(
      Buffer.from(
        Buffer.from(stored ?? '', 'base64')
          .toString()
          .split('.')[1] ?? '',
        'base64url',
      ).toString(),
    ) as Json;
  } catch {
    return 0;
  }
  const issued = numberAt(claims, 'iat') ?? 0;
  if (textAt(claims, 'kubernetes.io', 'serviceaccount', 'uid') !== accountUid) return 0;
  return (
    (issued + Math.min(MAX_AGE_SECONDS, RENEW_AT * Math.min(lifeSeconds, (numberAt(claims, 'exp') ?? 0) - issued))) *
    1000
  );
}

/** Undefined where the tenant's server refuses. */
async function newToken(account: ObjectName, spec: JsonObject, context: SyncContext): Promise<string | undefined> {
  try {
    return Buffer.from(context.isPlan ? 'a new token' : await context.requestToken(account, spec)).toString('base64');
  } catch (error) {
    if (!hasCode(error, 400, 403, 422)) throw error;
    context.refusePart('spec.serviceAccountName', `no token was issued: ${asRefusal(error).message}`);
    return undefined;
  }
}

async function tokenFor(key: string, projection: Json, context: SyncContext): Promise<string | undefined> {
  const { source: pod, copy } = context;
  const { namespace, name, uid } = pod.metadata;
  const account = { namespace, name: accountOf(pod) };
  const accountUid = context.metadataOf(SERVICE_ACCOUNTS, account)?.metadata.uid;
  const expirationSeconds = numberAt(projection, 'expirationSeconds') ?? 3600;
  let token = textAt(copy, 'data', key);
  if (token !== undefined && (accountUid === undefined || hasEnded(pod))) return token;
  if (accountUid === undefined) throw new Awaiting(`the ServiceAccount ${account.name} does not exist`);
  const isDue = (one: string | undefined): boolean => renewalMs(one, accountUid, expirationSeconds) <= Date.now();
  if (isDue(token) && !(token !== undefined && resting.has(key))) {
    const audience = textAt(projection, 'audience');
    const spec = {
      expirationSeconds,
      audiences: audience ? [audience] : undefined,
      boundObjectRef: { apiVersion: 'v1', kind: 'Pod', name, uid },
    };
    const issued = await newToken(account, spec, context);
    if (issued !== undefined && isDue(issued) && !context.isPlan) resting.set(key, true);
    token = issued ?? token;
  }
  const dueMs = renewalMs(token, accountUid, expirationSeconds);
  // A token that is still due means a refusal, or a clock that is far off. Neither must make this a loop.
  context.lookAgainAt(dueMs > Date.now() ? dueMs : Date.now() + REST_MS);
  return token;
}

function isAdmitted(context: SyncContext): boolean {
  const { source, tenant } = context;
  const copy = context.counterpart(PODS, source.metadata)?.copy;
  if (textAt(copy?.metadata.annotations, UID_MARK) === source.metadata.uid) return true;
  try {
    admit(source, tenant.isolation);
    return !isPastWaiting(source);
  } catch (error) {
    if (error instanceof Untranslatable) return false;
    throw error;
  }
}

/** The Secret that holds a Pod's tokens. They are the tenant's own, and bound to the tenant's Pod. */
export const tokens: Companion = {
  purpose: PURPOSE,
  on: 'host',
  resource: SECRETS,
  whole: parsePaths('data'),
  reads: [SERVICE_ACCOUNTS],
  async translate(secret, context): Promise<KubeObject | undefined> {
    const projections = projectionsOf(context.source);
    if (projections.length === 0 || !isAdmitted(context)) return undefined;
    const data: JsonObject = {};
    for (const { key, projection } of projections) {
      const token = await tokenFor(key, projection, context);
      if (token !== undefined) data[key] = token;
    }
    return { ...secret, type: 'Opaque', data };
  },
};

/** The kubelet gives a token to the one user that all containers run as. A Secret's file stays root's. */
function modeOf(spec: JsonObject, projected: JsonObject): number | undefined {
  const userOf = (holder: Json): number | undefined => numberAt(holder, 'securityContext', 'runAsUser');
  const containers = [...listAt(spec, 'initContainers'), ...listAt(spec, 'containers')];
  const [user, ...others] = new Set(containers.map((container) => userOf(container) ?? userOf(spec)));
  const isReadable = ((numberAt(projected, 'defaultMode') ?? READABLE) & READABLE) === READABLE;
  return user && others.length === 0 && !isReadable ? READABLE : undefined;
}

/** A spec that mounts the tenant's tokens where it asked for the host's. It waits until they are there. */
export function withTokens(spec: JsonObject, context: SyncContext): JsonObject {
  const { source } = context;
  const projections = projectionsOf(source);
  if (projections.length === 0) return spec;
  const { name, live } = context.companion(PURPOSE);
  if (!context.isPlan && projections.some(({ key }) => at(live, 'data', key) === undefined))
    throw new Awaiting('its tokens are on their way to the host');
  return editAt(spec, 'volumes[*]', (volume) =>
    editAt(volume, 'projected', (projected) => ({
      ...projected,
      sources: listAt(projected, 'sources').map((item, index) => {
        const path = textAt(item, 'serviceAccountToken', 'path');
        return path === undefined
          ? item
          : { secret: { name, items: [{ key: keyOf(source, volume, index), path, mode: modeOf(spec, projected) }] } };
      }),
    })),
  );
}
