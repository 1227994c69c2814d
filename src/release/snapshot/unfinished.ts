// While a restore or a quiesced snapshot is unfinished, a ConfigMap holds what a later run needs to finish it. The
// operator and the chart leave the release alone while it exists.
import * as z from 'zod';
import { executeOrThrow } from '../../converge/executor.js';
import { stringifyJson, tryParseJson } from '../../json/text.js';
import { textAt } from '../../json/value.js';
import type { KubeObject, ObjectName } from '../../kube/object.js';
import { CONFIG_MAPS } from '../../mirror/resources.js';
import { deleteIfPresent } from '../../mirror/teardown.js';
import { RELEASE_LABEL, type Release } from '../release.js';

/** The stages, in order. `load` deletes no data, except a PVC that cannot take the snapshot's files. */
const RESTORE_STAGES = ['load', 'volumes', 'switch', 'start'] as const;

const SCHEMAS = {
  restore: z.object({
    version: z.literal(1),
    restoreId: z.string(),
    snapshotId: z.string(),
    choices: z.object({ takesTraffic: z.boolean(), skippedVolumes: z.array(z.string()) }),
    /** The first stage that has not finished. */
    stage: z.enum(RESTORE_STAGES),
    /** Whether this restore, or an unfinished one before it, has begun to replace the tenant's data. */
    mayHaveReplacedData: z.boolean(),
  }),
  quiesce: z.object({
    version: z.literal(1),
    /** The tenant's Pods that have no controller, as they are created again afterwards. */
    pods: z.array(z.object({ oldUid: z.string(), pod: z.custom<KubeObject>() })),
  }),
};

type Operation = keyof typeof SCHEMAS;
export type Unfinished<Name extends Operation> = z.output<(typeof SCHEMAS)[Name]>;

export type RestoreState = Unfinished<'restore'>;

const KEY = 'state.json';

const nameOf = ({ namespace, name }: Release, operation: Operation): ObjectName => ({
  namespace,
  name: `${name}-${operation}`,
});

async function findConfigMap(release: Release, operation: Operation): Promise<KubeObject | undefined> {
  const found = await release.host.get(CONFIG_MAPS, nameOf(release, operation));
  return found && release.owns(found) ? found : undefined;
}

export async function readUnfinished<Name extends Operation>(
  release: Release,
  operation: Name,
): Promise<Unfinished<Name> | undefined> {
  const found = await findConfigMap(release, operation);
  if (!found) return undefined;
  const { data } = SCHEMAS[operation].safeParse(tryParseJson(textAt(found, 'data', KEY) ?? ''));
  if (data) return data as Unfinished<Name>;
  throw new Error(
    `the ConfigMap ${found.metadata.name} is damaged, or from a newer vcsync; ` +
      `finish the ${operation} with that vcsync, or delete the ConfigMap`,
  );
}

export async function saveUnfinished<Name extends Operation>(
  release: Release,
  operation: Name,
  state: Unfinished<Name>,
): Promise<void> {
  const [name, data] = [nameOf(release, operation), { [KEY]: stringifyJson(state) }];
  const metadata = { ...name, labels: { [RELEASE_LABEL]: release.name } };
  await executeOrThrow({
    cluster: release.host,
    resource: CONFIG_MAPS,
    operation: (await findConfigMap(release, operation))
      ? { do: 'patch', name, patch: { type: 'merge', body: { data } } }
      : { do: 'create', object: { apiVersion: 'v1', kind: 'ConfigMap', metadata, data } },
  });
}

export async function deleteUnfinished(release: Release, operation: Operation): Promise<void> {
  const found = await findConfigMap(release, operation);
  if (found) await deleteIfPresent(release.host, CONFIG_MAPS, found);
}

/** Says how to finish a restore that has stopped halfway. It is the part of an error after the semicolon. */
export function howToFinish({ namespace, name }: Release, restore: RestoreState): string {
  const { takesTraffic, skippedVolumes } = restore.choices;
  const skips = skippedVolumes.map((key) => ` --skip-volume ${key}`).join('');
  const flags = `--id ${restore.snapshotId}${takesTraffic ? ' --take-traffic' : ''}${skips}`;
  const finish = `finish it with: vcsync snapshot restore ${name} -n ${namespace} --repository SECRET ${flags}`;
  return restore.mayHaveReplacedData ? finish : `give it up with vcsync wake, or ${finish}`;
}
