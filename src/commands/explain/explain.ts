// Plans one object in the mirror's pipeline, and gathers all that can be said about it.
import { BUNDLE_LABEL } from '../../bundle/ownership-marks.js';
import type { Config } from '../../config/schema.js';
import { closestMatch } from '../../config/closest-match.js';
import { CRDS } from '../../converge/cluster-client.js';
import type { Outcome } from '../../converge/outcome.js';
import { formatPath } from '../../json/path.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { lacksPermission } from '../../kube/errors.js';
import {
  apiVersionOf,
  keyOf,
  resourceName,
  type KubeObject,
  type ObjectName,
  type Resource,
} from '../../kube/object.js';
import type { ObjectFilter } from '../../mirror/controller.js';
import { configPathOf } from '../../mirror/kinds/resource-spellings.js';
import type { SyncSpec } from '../../mirror/mapping/sync-spec.js';
import type { Snapshot } from '../../mirror/snapshot.js';
import { healthIn, notesOf, reasonOf, blockingProblemOf } from '../../runtime/report.js';
import type { TenantSetup } from '../../runtime/setup/setup.js';
import { convergeOnce } from '../once.js';
import { stateOf } from '../status.js';
import { explainFields } from './fields.js';
import type { ExplainedState, Explanation } from './schema.js';
import { healthWithoutCopy, kindNotMirrored, whyNoCopy } from './without-copy.js';

/** An object of the tenant's cluster. It need not exist. */
export interface ExplainRequest {
  readonly resource: Resource;
  readonly name: ObjectName;
}

interface Subject extends ExplainRequest {
  readonly live: KubeObject | undefined;
}

interface PlannedObject {
  readonly snapshot: Snapshot;
  readonly outcome: Outcome;
}

const MAX_SUGGESTIONS = 5;

const readsFrom = ({ from, kind }: SyncSpec, resource: Resource): boolean =>
  from.side === 'virtual' && resourceName(kind.resource) === resourceName(resource);
const writesTo = ({ to }: SyncSpec, resource: Resource): boolean =>
  to.side === 'virtual' && resourceName(to.resource) === resourceName(resource);

/** The object is the source of its copy and its companions. It may also be a copy itself, as an imported object is. */
function belongsToSubject({ resource, name, live }: Subject, syncSpec: SyncSpec, source: ObjectName): boolean {
  if (readsFrom(syncSpec, resource)) return keyOf(source) === keyOf(name);
  if (!writesTo(syncSpec, resource)) return false;
  const marked = live && syncSpec.mapper.sourceOf(live);
  return marked ? keyOf(marked) === keyOf(source) : keyOf(syncSpec.mapper.copyOf(source)) === keyOf(name);
}

function stateOfPlan({ outcome }: PlannedObject): ExplainedState {
  const entry = { outcome };
  const state = stateOf(entry);
  const { change, stalled } = outcome;
  if (state === 'inSync') return { state };
  if (blockingProblemOf(entry)) return { state, reason: reasonOf(entry) };
  if (stalled) return { state, reason: stalled.message };
  if (!change) return { state, reason: reasonOf(entry) };
  const cause = change.action === 'create' ? '' : `: ${change.reason}`;
  return { state, reason: `the next sync will ${change.action} the copy${cause}` };
}

const hasResult = ({ snapshot, outcome }: PlannedObject): boolean =>
  snapshot.copy !== undefined || stateOf({ outcome }) !== 'inSync';

/** Where the object is a source, this is its copy. Where it is a copy, this is its source. */
function copyOrSource({ snapshot, outcome }: PlannedObject, resource: Resource): Pick<Explanation, 'copy' | 'source'> {
  const { syncSpec, name, copy } = snapshot;
  if (readsFrom(syncSpec, resource))
    return { copy: { ...syncSpec.mapper.copyOf(name), name: outcome.name, exists: copy !== undefined } };
  const { kind } = syncSpec.kind.resource;
  const source = syncSpec.everyNamespace?.hostName ?? syncSpec.operatorImport?.originalOf(name) ?? name;
  return { source: { kind, namespace: source.namespace, name: source.name, cluster: syncSpec.from.side } };
}

function describePlan(main: PlannedObject, others: readonly PlannedObject[], resource: Resource): Partial<Explanation> {
  const { snapshot, outcome } = main;
  const { syncSpec, copy } = snapshot;
  const isCompanion = syncSpec.parent !== undefined || syncSpec.onlyPlaceholders === true;
  const { fields, references } = isCompanion ? { fields: [], references: [] } : explainFields(snapshot, outcome);
  const companions = others.filter((one) => one.snapshot.syncSpec.parent === syncSpec);
  const awaited = references.filter(({ state }) => state === 'pending' && !copy);
  const notes = notesOf({ outcome: { ...outcome, stalled: undefined } })
    .map(({ message }) => message)
    .filter((message) => !fields.some(({ reason }) => message.endsWith(reason)));
  return {
    ...stateOfPlan(main),
    ...copyOrSource(main, resource),
    health: healthIn(outcome),
    waitsFor: [
      ...[main, ...companions].flatMap((one) => one.outcome.waiting ?? []),
      ...awaited.map((one) => `the ${one.kind} ${one.name} has no copy yet`),
    ],
    fields,
    differences: outcome.differences.map(({ path, before, after }) => ({ field: formatPath(path), before, after })),
    references,
    companions: companions.map((one) => {
      const { id, to, mapper } = one.snapshot.syncSpec;
      const purpose = id.slice(syncSpec.id.length + 1);
      return { kind: to.resource.kind, ...mapper.copyOf(snapshot.name), purpose, ...stateOfPlan(one) };
    }),
    notes: [...notes, ...(outcome.change?.consequences ?? [])],
  };
}

async function unlessForbidden<Result>(read: Promise<Result>): Promise<Result | undefined> {
  return read.catch((error: unknown) => {
    if (lacksPermission(error)) return undefined;
    throw error;
  });
}

/** Offers the same name in other namespaces, or else a similar name in the same one. */
async function notFound(
  cluster: Cluster,
  { resource, name }: Subject,
  importPath: string | undefined,
): Promise<ExplainedState> {
  const objects = (await unlessForbidden(cluster.list(resource, { metadataOnly: true }))) ?? [];
  const names = objects.map(({ metadata }) => metadata);
  const neighbours = names.filter(({ namespace }) => namespace === name.namespace).map((one) => one.name);
  const similar = closestMatch(name.name, neighbours);
  const guesses = names
    .filter((one) => one.name === name.name || (one.name === similar && one.namespace === name.namespace))
    .slice(0, MAX_SUGGESTIONS);
  const hint = guesses.length > 0 ? `; did you mean ${guesses.map(keyOf).join(' or ')}?` : '';
  const imports = importPath ? `, and ${importPath} selects no host object for that name` : '';
  return { state: 'notFound', reason: `${cluster.label} has no ${resource.kind} ${keyOf(name)}${imports}${hint}` };
}

/** For an object that the mirror has no work for. */
async function stateWithoutPlan(
  { tenant, virtual }: TenantSetup,
  subject: Subject,
  syncSpecs: readonly SyncSpec[],
  planned: readonly PlannedObject[],
  hasErrors: boolean,
): Promise<ExplainedState> {
  const { cluster } = virtual.client;
  const { resource, live } = subject;
  const isImported = syncSpecs.some((one) => !one.isDerived && writesTo(one, resource));
  if (!live) return notFound(cluster, subject, isImported ? configPathOf(tenant, 'fromHost', resource) : undefined);
  const toHost = syncSpecs.find((one) => !one.parent && readsFrom(one, resource));
  const wasPlanned = planned.some(({ snapshot }) => snapshot.syncSpec === toHost && snapshot.source);
  if (toHost) return whyNoCopy(tenant, toHost, live, wasPlanned ? 'planned' : hasErrors ? 'failed' : 'skipped');
  const crd =
    resource.group.includes('.') && (await unlessForbidden(cluster.get(CRDS, { name: resourceName(resource) })));
  return kindNotMirrored(tenant, resource, Boolean(crd));
}

/** Sends only reads, and the dry runs of this object's own plan. */
export async function explainObject(
  config: Config,
  setup: TenantSetup,
  request: ExplainRequest,
  signal: AbortSignal,
): Promise<Explanation> {
  const { resource, name } = request;
  const live = await setup.virtual.client.cluster.get(resource, name);
  const subject = { ...request, live };
  const syncSpecs = await setup.syncSpecs();
  const planned = new Map<SyncSpec, PlannedObject>();
  const only: ObjectFilter = {
    includes: (syncSpec, source) => belongsToSubject(subject, syncSpec, source),
    onPass: ({ lastSnapshot: snapshot }, outcome) => {
      if (snapshot) planned.set(snapshot.syncSpec, { snapshot, outcome });
    },
  };
  const isMirrored = syncSpecs.some((one) => readsFrom(one, resource) || writesTo(one, resource));
  const tenants = isMirrored ? [{ ...setup, syncSpecs: async () => Promise.resolve(syncSpecs) }] : [];
  const { report, mirrors } = await convergeOnce({ config, tenants }, { mode: 'plan', only, signal });

  const results = [...planned.values()].filter(hasResult);
  const asSource = results.find(({ snapshot: { syncSpec } }) => !syncSpec.parent && readsFrom(syncSpec, resource));
  const asCopy = results.find(({ snapshot }) => writesTo(snapshot.syncSpec, resource));
  const main = asSource ?? asCopy;
  const details: Partial<Explanation> = main
    ? describePlan(main, results, resource)
    : { health: live && healthWithoutCopy(live) };
  // An orphaned copy gets both its plan and the reason why it is no longer wanted.
  const isOrphan = asSource !== undefined && !asSource.snapshot.source;
  const cause =
    main && !isOrphan
      ? undefined
      : await stateWithoutPlan(setup, subject, syncSpecs, [...planned.values()], report.errors.size > 0);
  return {
    tenant: setup.tenant.name,
    apiVersion: apiVersionOf(resource),
    kind: resource.kind,
    ...name,
    exists: live !== undefined,
    state: 'inSync',
    bundle: live?.metadata.labels?.[BUNDLE_LABEL],
    brake: mirrors[0]?.brake.reason,
    ...(asCopy && copyOrSource(asCopy, resource)),
    waitsFor: [],
    fields: [],
    differences: [],
    references: [],
    companions: [],
    ...details,
    ...cause,
    notes: [...(cause && details.reason ? [details.reason] : []), ...(details.notes ?? [])],
    warnings: [...report.warnings],
    errors: [...report.errors],
  };
}
