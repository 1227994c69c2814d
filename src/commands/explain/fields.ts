// Says what the translation of one object did to each field. It translates the snapshot of the object's plan again.
import type { Outcome } from '../../converge/outcome.js';
import type { Problem } from '../../converge/record/record.js';
import { MASK, maskField, redactMessage } from '../../converge/redact.js';
import { shownMessage } from '../../converge/report/wording.js';
import { formatPath, overlaps, fromServerFieldPath, type FieldPath } from '../../json/path.js';
import { stringifyJson } from '../../json/text.js';
import { equal, listAt, withValueAt, type Json } from '../../json/value.js';
import { tooDeepField } from '../../kube/nesting.js';
import { keyOf, type KubeObject, type ObjectName, type Resource } from '../../kube/object.js';
import { configPathOf } from '../../mirror/kinds/resource-spellings.js';
import { translate } from '../../mirror/mapping/translate.js';
import { Collector } from '../../mirror/planning/collector.js';
import { NODES } from '../../mirror/resources.js';
import { hostsContainerName } from '../../mirror/kinds/pods/hosts-file.js';
import type { Snapshot } from '../../mirror/snapshot.js';
import type { CacheReader, Refer } from '../../mirror/sync-context.js';
import { refusalsOf, type FieldRefusal } from '../../mirror/untranslatable.js';
import { fieldChanges, type FieldChange } from './field-changes.js';
import { builtInReason, hostChoiceReason, tenantSchedulingReason } from './field-reasons.js';
import type { ExplainedField, ExplainedReference } from './schema.js';

/** What a translation of the source gives, as if the source had no copy yet. */
interface FreshTranslation {
  readonly copy: KubeObject | undefined;
  readonly changes: readonly FieldChange[];
  readonly refusals: readonly FieldRefusal[];
  readonly problems: readonly Problem[];
  /** The objects that the source names, by kind and by the name that each has on the host. */
  readonly references: ReadonlyMap<string, ExplainedReference>;
}

const ORDER: readonly ExplainedField['handling'][] = ['refused', 'blocked', 'dropped', 'translated', 'added'];

function referenceState(cache: CacheReader, resource: Resource, name: ObjectName): ExplainedReference['state'] {
  const counterpart = cache.counterpart(resource, name);
  if (!counterpart) return 'notMirrored';
  if (!counterpart.source) return 'missing';
  if (counterpart.isBlocked) return 'stopped';
  return counterpart.copy ? 'mirrored' : 'pending';
}

function tryTranslation(snapshot: Snapshot, source: KubeObject): FreshTranslation {
  const collected = new Collector({ ...snapshot, copy: undefined });
  const context = collected.contextFor(source);
  const references = new Map<string, ExplainedReference>();
  const refer: Refer = (resource, name) => {
    const onHost = context.refer(resource, name);
    const isSelf = resource === snapshot.syncSpec.kind.resource && keyOf(name) === keyOf(snapshot.name);
    if (resource === NODES || isSelf) return onHost;
    const state = referenceState(context.cache, resource, name);
    const reference = { kind: resource.kind, namespace: name.namespace, name: name.name, state };
    references.set(`${resource.kind}/${onHost.name}`, reference);
    return onHost;
  };
  let copy = undefined as KubeObject | undefined;
  const refusals = refusalsOf(() => (copy = translate(snapshot.syncSpec, { ...context, refer })?.atCreation));
  const changes = copy ? fieldChanges(source, copy) : [];
  return { copy, changes, refusals, problems: [...collected.warnings, ...collected.refusedParts], references };
}

/** Whether either field contains the other. A problem names its field as text. */
function isAbout(field: string, path: FieldPath): boolean {
  const [shorter = '', longer = ''] = [fromServerFieldPath(field), formatPath(path)].sort(
    (a, b) => a.length - b.length,
  );
  return longer.startsWith(shorter) && /^($|[.[])/.test(longer.slice(shorter.length));
}

function withoutFieldPrefix({ fields: [field = ''], message }: Problem): string {
  return message.startsWith(`${field}: `) ? message.slice(field.length + 2) : message;
}

/** The reasons that hold for any kind, because they come from the config or from the kind's declaration. */
function declaredReason(
  { syncSpec, tenant }: Snapshot,
  { path, to }: FieldChange,
  translation: FreshTranslation,
): string | undefined {
  const { kind, config, from } = syncSpec;
  const section = configPathOf(tenant, from.side === 'virtual' ? 'toHost' : 'fromHost', kind.resource);
  const key = path[0] === 'metadata' && typeof path[2] === 'string' ? path[2] : '';
  if (config.patches.some((patch) => overlaps(patch.path, path))) return `a patch in ${section}.patches changes it`;
  if (to === undefined && kind.fields?.withheld?.some((withheld) => overlaps(withheld, path)))
    return 'it is never copied, because it is meant only for the cluster of the source';
  if (/^([^/]+\.)?vcsync\.io\//.test(key))
    return "a key in vcsync's own domain gets the prefix nested., so that it overrides none of the copy's ownership labels and annotations";
  if (config.selectors.some((selector) => overlaps(selector, path))) return `${section}.selectors lists it`;
  const named = [...translation.references].filter(([id]) => typeof to === 'string' && id.endsWith(`/${to}`));
  if (named.length === 0) return undefined;
  return named.every(([, { state }]) => state === 'notMirrored')
    ? 'it names an object whose kind is not mirrored, so it gets a name that reaches nothing on the host'
    : "it names another of the tenant's objects, and so gets the name of that object's copy";
}

function podReason({ source, tenant }: Snapshot, { path, to }: FieldChange): string | undefined {
  if (source && listAt(to).includes(hostsContainerName(source)))
    return "an init container writes the tenant's names into /etc/hosts (hostsFileImage)";
  return tenant.scheduling === 'tenant' ? tenantSchedulingReason(path) : undefined;
}

function reasonFor(snapshot: Snapshot, change: FieldChange, translation: FreshTranslation): string {
  const { kind } = snapshot.syncSpec.kind.resource;
  const { field, path, from, to } = change;
  const hostChoice = hostChoiceReason(kind, path);
  if (hostChoice !== undefined) return hostChoice;
  // The host may have added defaults to a map or a list, so only other values are compared.
  const isExpected = translation.changes.some(
    (one) => one.field === field && (typeof to === 'object' || equal(one.to, to)),
  );
  if (translation.copy && !isExpected)
    return 'a copy that was created now would differ here: the config or the cluster has changed since, or the host has changed the copy';
  const problem =
    from === undefined ? undefined : translation.problems.find(({ fields }) => isAbout(fields[0] ?? '', path));
  return (
    (problem && withoutFieldPrefix(problem)) ??
    declaredReason(snapshot, change, translation) ??
    (kind === 'Pod' ? podReason(snapshot, change) : undefined) ??
    builtInReason(kind, path) ??
    `vcsync's translation of a ${kind} changes it for the other cluster`
  );
}

/** Some kinds send most fields at creation only. For those, only the live copy shows what was sent. */
function actualChanges(
  { copy, syncSpec }: Snapshot,
  source: KubeObject,
  translation: FreshTranslation,
  { differences }: Outcome,
): readonly FieldChange[] {
  if (!copy || !syncSpec.kind.fields?.compared || tooDeepField(copy)) return translation.changes;
  const isPending = (change: FieldChange): boolean => differences.some(({ path }) => overlaps(path, change.path));
  const wasAddedByHost = (change: FieldChange): boolean =>
    change.from === undefined && !translation.changes.some(({ field }) => field === change.field);
  return fieldChanges(source, { ...copy, metadata: (translation.copy ?? source).metadata }).filter(
    (change) => !isPending(change) && !wasAddedByHost(change),
  );
}

function withSecretsHidden(
  { copyState: { facts }, source, copy }: Snapshot,
  change: FieldChange,
): Pick<FieldChange, 'from' | 'to'> {
  const hide = (value: Json | undefined): Json | undefined => {
    const text = stringifyJson(value ?? null);
    return value === undefined || redactMessage(facts, text, [source, copy]) === text ? value : MASK;
  };
  const { before, after } = maskField(facts, { path: change.path, before: change.from, after: change.to });
  return { from: hide(before), to: hide(after) };
}

/** The fields for which the object, or a part of it, is refused or blocked. */
function refusedOrBlockedFields({ problems }: Outcome, translation: FreshTranslation): ExplainedField[] {
  return problems.flatMap((problem) => {
    const handling = problem.state;
    if (handling !== 'refused' && handling !== 'blocked') return [];
    return [...new Set(problem.fields)].map((field) => {
      const own = translation.refusals.filter((refusal) => refusal.field === field).map(({ reason }) => reason);
      const reason = own.length > 0 ? [...new Set(own)].join('; ') : withoutFieldPrefix(problem);
      return { field: fromServerFieldPath(field), handling, reason };
    });
  });
}

export function explainFields(
  snapshot: Snapshot,
  outcome: Outcome,
): { fields: ExplainedField[]; references: ExplainedReference[] } {
  const { source: whole, copy, copyState } = snapshot;
  if (!whole || tooDeepField(whole)) return { fields: [], references: [] };
  // vcsync binds the tenant's Pod to the node of its copy. A new Pod that asked for a node would be refused.
  const isBoundByVcsync = copy && whole.kind === 'Pod' && snapshot.tenant.scheduling === 'host';
  const source = isBoundByVcsync ? withValueAt(whole, ['spec', 'nodeName'], undefined) : whole;
  const translation = tryTranslation(snapshot, source);
  const changed = actualChanges(snapshot, source, translation, outcome).map((change): ExplainedField => {
    const { field, from, to } = change;
    const handling = from === undefined ? 'added' : to === undefined ? 'dropped' : 'translated';
    return {
      field,
      handling,
      ...withSecretsHidden(snapshot, change),
      reason: reasonFor(snapshot, change, translation),
    };
  });
  // A change that has a warning is listed before the changes that every object gets.
  const rank = ({ handling, reason }: ExplainedField): number =>
    ORDER.indexOf(handling) -
    (translation.problems.some(({ message }) => shownMessage(message).endsWith(reason)) ? 0.5 : 0);
  const fields = [...refusedOrBlockedFields(outcome, translation), ...changed]
    .map((one) => ({ ...one, reason: redactMessage(copyState.facts, shownMessage(one.reason), [whole, copy]) }))
    .sort((a, b) => rank(a) - rank(b));
  return { fields, references: [...translation.references.values()] };
}
