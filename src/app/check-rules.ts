import type { Problem } from '../config/input-error.js';
import type { Loaded } from '../config/load.js';
import { nearest } from '../config/nearest.js';
import type { ReplaceRuleConfig, RulesConfig } from '../config/schema.js';
import { matchesGlob } from '../converge/rules.js';
import { EVERY, formatPath, within } from '../json/path.js';
import { equal } from '../json/value.js';
import { KNOWN_KINDS } from '../kinds/catalog.js';
import type { KindFacts } from '../kinds/facts.js';

/** The names that a rule's `tenant` and `bundle` can match. */
export interface RuleAudience {
  readonly tenants: readonly string[];
  readonly bundles: readonly string[];
}

type Fault = readonly [path: readonly string[], message: string];
type Match = ReplaceRuleConfig['match'];

const CLUSTER_SCOPED = /Class$|^Cluster|^(Namespace|CustomResourceDefinition|PersistentVolume|CSIDriver)$/;

function factsNamed({ group, kind }: Pick<Match, 'group' | 'kind'>): KindFacts | undefined {
  return KNOWN_KINDS.find((facts) => facts.kind === kind && (group === undefined || group === facts.group));
}

/** Any kind may exist as a custom resource, so only a near miss of a built-in one is a fault. */
function kindFaults({ group, kind }: Pick<Match, 'group' | 'kind'>): Fault[] {
  if (kind === undefined || factsNamed({ group, kind })) return [];
  const isBuiltInGroup =
    group === undefined || KNOWN_KINDS.some((facts) => facts.group === group) || !group.includes('.');
  const namesake = factsNamed({ kind });
  if (namesake)
    return isBuiltInGroup ? [[['group'], `matches nothing: ${kind} is in the group "${namesake.group}"`]] : [];
  const guess = nearest(
    kind,
    KNOWN_KINDS.map((facts) => facts.kind),
  );
  const isSlip =
    guess !== undefined &&
    isBuiltInGroup &&
    (kind.toLowerCase().replace(/e?s$/, '') === guess.toLowerCase().replace(/e?s$/, '') ||
      (Math.abs(kind.length - guess.length) <= 1 && kind.length > 7));
  if (!isSlip && /^[A-Z][A-Za-z0-9]*$/.test(kind)) return [];
  return [
    [
      ['kind'],
      `matches nothing: "${kind}" is not a kind; ${guess ? `did you mean "${guess}"?` : 'write it as a manifest does, such as StorageClass'}`,
    ],
  ];
}

function contradicts({ selector }: Match): boolean {
  const tests = [
    ...Object.entries(selector?.matchLabels ?? {}).map(([key, value]) => ({ key, operator: 'In', values: [value] })),
    ...(selector?.matchExpressions ?? []),
  ];
  return tests.some(({ key, operator, values = [] }) => {
    const others = tests.filter((other) => other.key === key);
    if (operator === 'DoesNotExist')
      return others.some((other) => other.operator === 'In' || other.operator === 'Exists');
    const passes = (value: string): boolean =>
      others.every((other) => !other.values || other.values.includes(value) === (other.operator === 'In'));
    return operator === 'In' && !values.some(passes);
  });
}

function matchFaults(match: Match, audience: RuleAudience): Fault[] {
  const faults = kindFaults(match);
  const facts = factsNamed(match);
  for (const [key, names] of [
    ['tenant', audience.tenants],
    ['bundle', audience.bundles],
  ] as const) {
    if (match[key] === undefined || names.some((name) => matchesGlob(match[key], name))) continue;
    faults.push([
      [key],
      `matches nothing: ${names.length > 0 ? `the ${key}s are ${names.join(', ')}` : `there is no ${key} here`}`,
    ]);
  }
  if (facts && match.namespace !== undefined && CLUSTER_SCOPED.test(facts.kind))
    faults.push([['namespace'], `matches nothing: a ${facts.kind} has no namespace`]);
  if (contradicts(match)) faults.push([['selector'], 'matches nothing: no labels can pass all its tests']);
  // Where the table lists every top-level field that can be immutable, a field outside them is a slip.
  const tops = facts?.immutable?.map(({ path }) => path[0]);
  const stray =
    tops &&
    match.fields?.find(
      ([top]) => top === EVERY || (top !== 'spec' && top !== 'metadata' && tops.includes('spec')) || top === 'status',
    );
  if (stray)
    faults.push([
      ['fields'],
      `matches nothing: ${formatPath(stray)} is no field that can be immutable; start at the top of the object, as in spec.selector`,
    ]);
  return faults.map(([path, message]) => [['match', ...path], message]);
}

function strategyFaults({
  match,
  strategy,
  allowDataLoss,
  allowEmptyVolumes,
  allowPodRestart,
}: ReplaceRuleConfig): Fault[] {
  const facts = factsNamed(match);
  const replaces = strategy !== 'block' && strategy !== 'ignore';
  const unsuited =
    facts?.unsuited?.[strategy] ??
    (strategy === 'orphan' && facts?.ownsNothing
      ? 'nothing belongs to it that could live on; use recreate'
      : undefined);
  const faults: Fault[] = unsuited
    ? [[['strategy'], `${strategy} does not suit a ${facts?.kind ?? ''}: ${unsuited}`]]
    : [];
  if (allowDataLoss && replaces && match.kind === undefined)
    faults.push([['allowDataLoss'], 'needs a rule that names the kind']);
  if (allowEmptyVolumes && strategy !== 'create-first')
    faults.push([['allowEmptyVolumes'], 'applies to create-first only']);
  if (allowPodRestart && strategy !== 'orphan') faults.push([['allowPodRestart'], 'applies to orphan only']);
  return faults;
}

/** Whether all that `later` matches is matched by `earlier`. */
function shadows(earlier: Match, later: Match): boolean {
  const sameOrWider = (['group', 'kind', 'name', 'namespace', 'tenant', 'bundle', 'selector'] as const).every(
    (key) => earlier[key] === undefined || equal(earlier[key], later[key]),
  );
  const covering = earlier.fields;
  return (
    sameOrWider &&
    (!covering || (later.fields?.every((field) => covering.some((outer) => within(field, outer))) ?? false))
  );
}

/** Rules that can match nothing, and strategies that do not suit their kind. */
export function ruleProblems({ value, positionOf }: Loaded<RulesConfig>, audience: RuleAudience): Problem[] {
  const problems = (list: string, index: number, faults: readonly Fault[]): Problem[] =>
    faults.map(([path, message]) => ({
      position: positionOf([list, index, ...path]),
      message: `${list}[${index}].${path.join('.')} ${message}`,
    }));
  return [
    ...value.immutableFields.flatMap((entry, index) => problems('immutableFields', index, kindFaults(entry))),
    ...value.replaceRules.flatMap((rule, index) => {
      const first = value.replaceRules.findIndex(({ match }) => shadows(match, rule.match));
      const shadowed: Fault[] =
        first < index ? [[['match'], `matches nothing: replaceRules[${first}] always matches first`]] : [];
      return problems('replaceRules', index, [
        ...matchFaults(rule.match, audience),
        ...strategyFaults(rule),
        ...shadowed,
      ]);
    }),
  ];
}
