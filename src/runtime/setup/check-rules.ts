import { distance } from 'fastest-levenshtein';
import type { InputProblem } from '../../yaml/input-error.js';
import type { LoadedFile } from '../../config/load.js';
import type { ReplaceRuleConfig, RulesConfig } from '../../config/schema.js';
import { matchesGlob } from '../../converge/replace/rules.js';
import { formatPath, type FieldPath } from '../../json/path.js';
import { KNOWN_KINDS } from '../../kinds/catalog.js';
import type { KindFacts } from '../../kinds/facts.js';

/** The names that a rule's `tenant` and `bundle` can match. */
export interface RuleTargetNames {
  readonly tenants: readonly string[];
  readonly bundles: readonly string[];
}

type RuleProblem = readonly [path: readonly string[], message: string];
type RuleMatch = ReplaceRuleConfig['match'];
type RuleGroupKind = Pick<RuleMatch, 'group' | 'kind'>;

/** A custom resource's group always has a dot. */
const DOTLESS_GROUPS = ['', 'apps', 'autoscaling', 'batch', 'policy'];
/** In shorter names, one different letter often gives another real word. */
const MIN_MISSPELLED_LENGTH = 6;

const matchesNothing = (key: string, why: string): RuleProblem[] => [[[key], `matches nothing: ${why}`]];

/** Finds a built-in kind. Without a group, the kind's name alone selects it. */
function factsNamed({ group, kind }: RuleGroupKind): KindFacts | undefined {
  return KNOWN_KINDS.find((facts) => facts.kind === kind && (group === undefined || group === facts.group));
}

/** A custom kind may have a built-in kind's name. This hint says that the group tells them apart. */
const unlessCustom = ({ group }: RuleGroupKind): string =>
  group === undefined ? ' (for a custom kind, give its group)' : '';

/** Detects a different case, the plural, one wrong letter or two swapped letters. */
function isTypoOf(written: string, kind: string): boolean {
  const [typed, meant] = [written.toLowerCase(), kind.toLowerCase()];
  if ([meant, `${meant}s`, `${meant}es`].includes(typed)) return true;
  const letters = (word: string): string => word.split('').sort().join('');
  const edits = distance(typed, meant);
  return meant.length >= MIN_MISSPELLED_LENGTH && edits <= (letters(typed) === letters(meant) ? 2 : 1);
}

/** A group that is not built in can have kinds of any name, so those are not checked. */
function kindProblems({ group, kind }: RuleGroupKind): RuleProblem[] {
  const isBuiltIn = (name: string): boolean =>
    DOTLESS_GROUPS.includes(name) || KNOWN_KINDS.some((facts) => facts.group === name);
  if (group !== undefined && !isBuiltIn(group)) {
    return group.includes('.') ? [] : matchesNothing('group', `there is no group "${group}"; the core group is ""`);
  }
  if (kind === undefined || factsNamed({ group, kind })) return [];
  const sameKind = factsNamed({ kind });
  if (sameKind) return matchesNothing('group', `${kind} is in the group "${sameKind.group}"`);
  const [stem = ''] = kind.split('.');
  const meant = KNOWN_KINDS.find((facts) => isTypoOf(stem, facts.kind))?.kind;
  if (meant === undefined && /^[A-Z][^.]*$/.test(kind)) return [];
  const advice = meant ? `did you mean "${meant}"?` : 'write it as a manifest does, such as StorageClass';
  return matchesNothing('kind', `"${kind}" is not a built-in kind; ${advice}${unlessCustom({ group })}`);
}

/** A built-in kind has its fields either under `spec` or at the top, and its status is never written. */
function fieldProblems(named: RuleGroupKind, fields: readonly FieldPath[] = []): RuleProblem[] {
  const facts = factsNamed(named);
  const example = facts?.immutable?.[0]?.path;
  if (!example) return [];
  const unwritten = fields.find(
    ([top]) => top !== 'metadata' && (top === 'status' || (top === 'spec') !== (example[0] === 'spec')),
  );
  if (!unwritten) return [];
  const advice = `start at the top of the object, as in ${formatPath(example)}${unlessCustom(named)}`;
  return matchesNothing(
    'fields',
    `${formatPath(unwritten)} is not a field that is written to a ${facts.kind}; ${advice}`,
  );
}

function hasContradictorySelector({ selector }: RuleMatch): boolean {
  const tests = [
    ...Object.entries(selector?.matchLabels ?? {}).map(([key, value]) => ({ key, operator: 'In', values: [value] })),
    ...(selector?.matchExpressions ?? []),
  ];
  return tests.some(({ key, operator, values = [] }) => {
    const others = tests.filter((other) => other.key === key);
    if (operator === 'DoesNotExist')
      return others.some((other) => other.operator === 'In' || other.operator === 'Exists');
    const passes = (value: string): boolean =>
      others.every((other) => !other.values?.length || other.values.includes(value) === (other.operator === 'In'));
    return operator === 'In' && !values.some(passes);
  });
}

function targetNameProblems(
  key: 'tenant' | 'bundle',
  glob: string | undefined,
  names: readonly string[],
): RuleProblem[] {
  if (glob === undefined || names.some((name) => matchesGlob(glob, name))) return [];
  return matchesNothing(key, names.length > 0 ? `the ${key}s are ${names.join(', ')}` : `there is no ${key} here`);
}

function matchProblems(match: RuleMatch, targetNames: RuleTargetNames): RuleProblem[] {
  const facts = factsNamed(match);
  return [
    ...kindProblems(match),
    ...targetNameProblems('tenant', match.tenant, targetNames.tenants),
    ...targetNameProblems('bundle', match.bundle, targetNames.bundles),
    ...(match.name?.includes('/') ? matchesNothing('name', 'no name holds a slash; give the namespace apart') : []),
    ...(facts?.clusterScoped && match.namespace !== undefined
      ? matchesNothing('namespace', `a ${facts.kind} has no namespace${unlessCustom(match)}`)
      : []),
    ...(hasContradictorySelector(match) ? matchesNothing('selector', 'no labels can pass all its tests') : []),
    ...fieldProblems(match, match.fields),
  ].map(([path, message]) => [['match', ...path], message]);
}

function strategyProblems({ match, strategy }: ReplaceRuleConfig): RuleProblem[] {
  const facts = factsNamed(match);
  if (!facts) return [];
  const hasNoOrphans = strategy === 'orphan' && facts.hasNoDependents === true;
  const why = hasNoOrphans
    ? 'nothing belongs to it that could live on; use recreate'
    : facts.unsupportedStrategies?.[strategy];
  return why ? [[['strategy'], `${strategy} does not suit a ${facts.kind}: ${why}${unlessCustom(match)}`]] : [];
}

function allowFlagProblems({ match, strategy, ...allows }: ReplaceRuleConfig): RuleProblem[] {
  const replaces = strategy !== 'block' && strategy !== 'ignore';
  const misplaced = [
    ['allowDataLoss', replaces && match.kind === undefined, 'needs a rule that names the kind'],
    ['allowEmptyVolumes', strategy !== 'create-first', 'applies to create-first only'],
    ['allowPodRestart', strategy !== 'orphan', 'applies to orphan only'],
  ] as const;
  return misplaced.filter(([key, isWrong]) => allows[key] && isWrong).map(([key, , message]) => [[key], message]);
}

/** Finds rules that cannot match anything, and strategies that do not suit their kind. */
export function ruleProblems(
  { value, positionOf }: LoadedFile<RulesConfig>,
  targetNames: RuleTargetNames,
): InputProblem[] {
  const problems = (list: string, index: number, found: readonly RuleProblem[]): InputProblem[] =>
    found.map(([path, message]) => ({
      position: positionOf([list, index, ...path]),
      message: `${list}[${index}].${path.join('.')} ${message}`,
    }));
  return [
    ...value.immutableFields.flatMap((entry, index) =>
      problems('immutableFields', index, [...kindProblems(entry), ...fieldProblems(entry, entry.fields)]),
    ),
    ...value.replaceRules.flatMap((rule, index) =>
      problems('replaceRules', index, [
        ...matchProblems(rule.match, targetNames),
        ...strategyProblems(rule),
        ...allowFlagProblems(rule),
      ]),
    ),
  ];
}
