import type { RulesConfig } from '../config/schema.js';
import { StaleError } from '../converge/execute.js';
import { FOLLOW_THE_SOURCE } from '../converge/replace/rules.js';
import type { ConvergePolicy, Target } from '../converge/target.js';
import { equal } from '../json/value.js';
import { keyOf, type KubeObject } from '../kube/object.js';
import { noticeOf } from './events.js';
import { Awaiting } from './kind.js';
import { isFreshReservation } from './kinds/services/reservations.js';
import type { Pair } from './pair.js';
import type { CachedSyncContext } from './sync-context.js';
import { sourceRevisionOf, withSourceRevision } from './mapping/source-revision.js';
import { translate } from './mapping/translate.js';

const RESERVATION_POLL_MS = 1_000;

export interface Translation {
  /** What is sent at creation. */
  readonly whole: KubeObject;
  readonly compared: KubeObject;
}

export async function translationOf(
  { syncer: { syncSpec } }: Pair,
  context: CachedSyncContext,
): Promise<Translation | undefined> {
  const whole = await translate(syncSpec, context);
  return whole && { whole, compared: syncSpec.kind.compared?.(whole, context) ?? whole };
}

/** What vcsync derives by itself holds nothing of the tenant's, and follows with no rule of the operator's. */
function ownRules(kind: string): RulesConfig {
  return { immutableFields: [], replaceRules: [{ ...FOLLOW_THE_SOURCE, match: { kind }, allowDataLoss: true }] };
}

/** Stand-in nodes and imported Events hold nothing of the tenant's, and the brake leaves them alone. */
function holdOf({ tenantContext, syncer: { syncSpec } }: Pair): string | undefined {
  return syncSpec.to.side === 'virtual' && syncSpec.kind.incidental
    ? undefined
    : tenantContext.brake.reasonToHoldWrites(syncSpec.to.side);
}

/** Reads the source live before a delete. Undefined if the answer proves nothing; an older view also sets the brake. */
async function confirmedSource(pair: Pair): Promise<{ source: KubeObject | undefined } | undefined> {
  const { tenantContext, syncer, name, copy } = pair;
  const { from, kind, naming } = syncer.syncSpec;
  const seenRevision = copy && sourceRevisionOf(copy, naming, tenantContext.scope.record.state);
  const { source, isConfirmed, olderView } = await syncer.confirmSource(name, seenRevision);
  // After the read, so that the answer cannot have come from a cluster that was swapped in unnoticed.
  await tenantContext.brake.identify();
  if (olderView && !(from.side === 'host' && kind.incidental)) tenantContext.brake.noteOlderView(from.side, olderView);
  return isConfirmed && holdOf(pair) === undefined ? { source } : undefined;
}

/** The cache of copies. Where that lacks their content, the pair has read its own copy. */
function cacheOf({ syncer, copy }: Pair): Target['cache'] {
  if (!syncer.onlyReferenced) return syncer.copies;
  return {
    get: (key) => (copy && keyOf(copy.metadata) === key ? copy : undefined),
    observe: (object) => syncer.copies.observe(object),
  };
}

/** What is sent to create a copy: the compared part, the rest of the translation, and the source's revision. */
function objectToCreate(
  { tenantContext, syncer, source }: Pair,
  translation: Translation | undefined,
  object: KubeObject,
): KubeObject {
  const whole = translation && translation.whole !== translation.compared ? translation.whole : object;
  const annotations = { ...whole.metadata.annotations, ...object.metadata.annotations };
  const copy = { ...whole, metadata: { ...object.metadata, annotations } };
  // While the brake is set, the revision may be that of another cluster.
  const notesRevision =
    source && syncer.syncSpec.to.side === 'host' && tenantContext.brake.reasonToHoldWrites('host') === undefined;
  return notesRevision ? withSourceRevision(copy, source, tenantContext.scope.record.state) : copy;
}

function policyOf(pair: Pair): ConvergePolicy {
  const { tenantContext, name, source } = pair;
  const { syncSpec } = pair.syncer;
  const { kind, config, to } = syncSpec;
  const { rules } = tenantContext;
  return {
    adopt: kind.unmarked === 'taken' && syncSpec.naming.options.isHashed ? 'always' : config.adopt,
    onDrift: config.onDrift === 'copyBack' ? 'revert' : config.onDrift,
    compare: {
      style: to.side === 'host' ? 'copy' : 'manifest',
      whole: kind.whole ?? [],
      ignored: [...(kind.hostOwned ?? []), ...(kind.bulk ?? []), ...config.hostOwned],
    },
    rules: kind.incidental ? ownRules(to.resource.kind) : kind.isSpent ? { ...rules, replaceRules: [] } : rules,
    isIrreplaceable: kind.isSpent !== undefined,
    subject: { ...name, uid: source?.metadata.uid, labels: source?.metadata.labels, tenant: tenantContext.tenant.name },
    hold: holdOf(pair),
  };
}

/**
 * The copy of a pair as a target. With no translation, the copy should not exist.
 * `stillHolds` is asked of the source, read live, before a delete; by default it must translate as it did.
 */
export function targetOf(
  pair: Pair,
  translation: Translation | undefined,
  stillHolds?: (fresh: KubeObject | undefined) => boolean,
): Target {
  const { tenantContext, syncer, name, source, copy, key } = pair;
  const { kind, naming, to } = syncer.syncSpec;
  const wanted = translation?.compared;
  const told = to.side === 'host' ? source : copy;
  return {
    key,
    wanted,
    client: syncer.to,
    resource: to.resource,
    cache: cacheOf(pair),
    toEqual: kind.isSpent && translation?.whole,
    concede: wanted && ((object, refusal) => kind.concede?.(object, refusal, wanted)),
    name: wanted ? { namespace: wanted.metadata.namespace, name: wanted.metadata.name } : naming.copyOf(name),
    policy: policyOf(pair),
    ownerOf: (live) => {
      const claim = naming.ownerOf(live, name, source?.metadata.uid);
      // The copy of an earlier source that the cache had not shown. Whether it must go first is for a fresh look to say.
      if (wanted && kind.supersedes && claim.is === 'outlived' && live.metadata.uid !== copy?.metadata.uid)
        throw new StaleError('object');
      if (wanted && isFreshReservation(live, tenantContext.tenant.name))
        throw new Awaiting('its reservation is being handed over', RESERVATION_POLL_MS);
      return claim;
    },
    nameIsUnique: naming.options.isHashed,
    complete: (object) => {
      // The copy went while we worked on it. Whether there may be another is for a fresh look to say.
      if (kind.isSpent && copy) throw new StaleError('object');
      return objectToCreate(pair, translation, object);
    },
    confirm: async () => {
      const confirmed = await confirmedSource(pair);
      if (!confirmed) return false;
      const fresh = confirmed.source;
      return (
        stillHolds?.(fresh) ?? equal(fresh && (await translationOf(pair, pair.context(fresh, copy)))?.compared, wanted)
      );
    },
    announce: told && (async (one) => tenantContext.events.emit(told, noticeOf(one))),
  };
}
