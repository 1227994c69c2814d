import type { ReplaceRuleConfig } from '../config/schema.js';
import { formatPath, valuesAt, within, type FieldPath } from '../json/path.js';
import { stableJson } from '../json/text.js';
import { get, type Inquiry } from '../kinds/inquiry.js';
import type { KubeObject, StringMap } from '../kube/object.js';
import { Comparison } from './comparison.js';
import type { Update } from './decide-update.js';
import type { Decision } from './decision.js';
import { knownImmutable, pathsOf, touching } from './immutability.js';
import { nameHash, PLAIN_NAME, suffixed } from './names.js';
import type { Intent } from './record.js';
import { retire } from './replace-steps.js';
import { declaredImmutable } from './rules.js';

type ReplacingRule = ReplaceRuleConfig & { readonly strategy: Intent['strategy'] };

interface Cause {
  readonly paths: readonly FieldPath[];
  readonly fields: readonly string[];
  readonly reason: string;
}

interface Obstacle {
  readonly obstacle: string;
}

/** Labels and annotations that speak of one incarnation of an object. The last may hold a Secret's values. */
const BOOKKEEPING =
  /^(vcsync\.io\/|(pv|volume|volume\.beta|deployment|batch)\.kubernetes\.io\/|deprecated\.daemonset\.|(controller-uid|job-name)$|kubectl\.kubernetes\.io\/last-applied)/;

function keptMetadata({ comparison, changes }: Update): Intent['kept'] {
  const { metadata } = comparison.after(changes);
  const added = (all: StringMap = {}, ours: StringMap = {}): StringMap =>
    Object.fromEntries(Object.entries(all).filter(([key]) => !Object.hasOwn(ours, key) && !BOOKKEEPING.test(key)));
  const wanted = comparison.wanted.object.metadata;
  return {
    labels: added(metadata.labels, wanted.labels),
    annotations: added(metadata.annotations, wanted.annotations),
  };
}

/** `NAME-HASH`, where the hash is of the immutable fields alone. */
function hashedName({ situation, comparison }: Update, cause: Cause): string {
  const { facts, policy, plainName } = situation;
  const listed = [...(facts.immutable ?? []).map(({ path }) => path), ...declaredImmutable(policy.rules, facts)];
  const paths = [...listed, ...cause.paths.filter((path) => !listed.some((outer) => within(path, outer)))];
  const values = Object.fromEntries(paths.map((path) => [formatPath(path), valuesAt(comparison.wanted.object, path)]));
  return suffixed(plainName, nameHash(stableJson(values)), facts.maxNameLength);
}

/** An object that is still waiting to be retired, and whose immutable fields are the wanted ones: a rollback. */
function* fittingPredecessor({ situation, comparison }: Update, cause: Cause): Inquiry<KubeObject | undefined> {
  const { live, wanted } = comparison;
  for (const { name, uid } of situation.intent?.retiring ?? []) {
    const old = yield* get(live, live.metadata.namespace, name);
    if (old?.metadata.uid !== uid || uid === live.metadata.uid || old.metadata.deletionTimestamp) continue;
    const against = new Comparison(wanted, old, situation.policy.compare, true);
    if (
      touching(against.differences, [...cause.paths, ...pathsOf(knownImmutable(against, against.differences))])
        .length === 0
    )
      return old;
  }
  return undefined;
}

/** The name of the successor under `create-first`, once the server has agreed to it. */
function* successorName(update: Update, cause: Cause): Inquiry<string | Obstacle> {
  const predecessor = yield* fittingPredecessor(update, cause);
  if (predecessor) return predecessor.metadata.name;
  const name = hashedName(update, cause);
  const created = update.comparison.wanted.toCreate();
  const annotations = { ...created.metadata.annotations, [PLAIN_NAME]: update.situation.plainName };
  const { refusal } = yield {
    ask: 'dryCreate',
    object: { ...created, metadata: { ...created.metadata, name, annotations } },
  };
  return refusal ? { obstacle: refusal.message } : name;
}

/** The start of a replace that a rule calls for, or what stands in its way. The replacement is valid already. */
export function* decideReplace(update: Update, rule: ReplacingRule, cause: Cause): Inquiry<Decision | Obstacle> {
  const { situation, comparison, changes } = update;
  const { facts, intent: earlier } = situation;
  const { wanted, live } = comparison;
  const { strategy } = rule;
  const { name, uid = '' } = live.metadata;

  const unsuited = facts.unsuited?.[strategy];
  if (unsuited) return { obstacle: unsuited };
  const isUnderWay = earlier?.retiring.some((old) => old.uid === uid) ?? false;
  if (!isUnderWay && [situation.replacedFor, earlier?.wanted].includes(wanted.fingerprint)) {
    return { obstacle: 'it has been replaced once for this wanted state already, and differs again' };
  }
  const assessment = facts.assess
    ? yield* facts.assess({ wanted: wanted.object, live, consent: rule })
    : { consequences: [] };
  if ('refusal' in assessment) return { obstacle: assessment.refusal };
  const successor = strategy === 'create-first' ? yield* successorName(update, cause) : name;
  if (typeof successor !== 'string') return successor;

  const others = (earlier?.retiring ?? []).filter((old) => old.name !== name && old.name !== successor);
  const intent: Intent = {
    strategy,
    allowPodRestart: rule.allowPodRestart,
    timeoutMs: rule.timeout.ms,
    wanted: wanted.fingerprint,
    fields: [...cause.fields],
    retiring: [...others, { name, uid }],
    kept: keptMetadata(update),
  };
  const consequences = [
    ...(successor === name ? [] : [`it is named ${successor} from now on`]),
    ...assessment.consequences,
    ...(strategy === 'orphan' ? (facts.patchConsequences?.(pathsOf(changes)) ?? []) : []),
    ...(facts.holdsData ? ['the data that it holds is lost'] : []),
  ];
  const first =
    strategy === 'create-first'
      ? undefined
      : yield* retire(situation, live, strategy === 'orphan' ? 'Orphan' : 'Background');
  return {
    action: 'replace',
    intent,
    successorName: successor,
    first,
    differences: changes,
    reason: cause.reason,
    consequences,
    verdicts: [],
  };
}
