import picomatch from 'picomatch';
import type { ReplaceRuleConfig, RulesConfig } from '../../config/schema.js';
import { formatPath, within, type FieldPath } from '../../json/path.js';
import { stableJson } from '../../json/text.js';
import type { Json } from '../../json/value.js';
import { KNOWN_KINDS } from '../../kinds/catalog.js';
import type { KindFacts } from '../../kinds/facts.js';
import { matchesLabels } from '../../kinds/selector.js';
import type { RuleSubject } from '../target.js';

export const DEFAULT_TIMEOUT_MS = 5 * 60_000;

/** What the host does, with no rule, when a tenant has deleted its object and made it again. */
export const RECREATED_SOURCE_RULE: ReplaceRuleConfig = {
  match: {},
  strategy: 'recreate',
  allowDataLoss: false,
  allowEmptyVolumes: false,
  allowPodRestart: false,
  timeout: { ms: DEFAULT_TIMEOUT_MS },
};

export function matchesGlob(glob: string | undefined, name: string | undefined): boolean {
  return glob === undefined || (name !== undefined && picomatch.isMatch(name, glob, { dot: true }));
}

function isFor({ group, kind }: { group?: string | undefined; kind?: string | undefined }, facts: KindFacts): boolean {
  return (group === undefined || group === facts.group) && (kind === undefined || kind === facts.kind);
}

/** The rules that could apply to an object, whichever fields differ. */
function candidates(rules: RulesConfig, facts: KindFacts, subject: RuleSubject): ReplaceRuleConfig[] {
  return rules.replaceRules.filter(
    ({ match }) =>
      isFor(match, facts) &&
      (['name', 'namespace', 'tenant', 'bundle'] as const).every((key) => matchesGlob(match[key], subject[key])) &&
      matchesLabels(match.selector, subject.labels),
  );
}

/** The first rule that matches, given the immutable fields that differ. */
export function ruleFor(
  rules: RulesConfig,
  facts: KindFacts,
  subject: RuleSubject,
  fields: readonly FieldPath[],
): ReplaceRuleConfig | undefined {
  return candidates(rules, facts, subject).find(({ match }) =>
    fields.every((field) => match.fields?.some((covering) => within(field, covering)) ?? true),
  );
}

export function declaredImmutable(rules: RulesConfig, facts: KindFacts): FieldPath[] {
  return rules.immutableFields.filter((entry) => isFor(entry, facts)).flatMap(({ fields }) => fields);
}

/** The rules as far as they concern one object, so that a change to any other leaves its verdict standing. */
export function rulesText(rules: RulesConfig, facts: KindFacts, subject: RuleSubject): string {
  const relevant = candidates(rules, facts, subject).map(({ match, timeout, ...rest }): Json => ({
    ...rest,
    // Whether it names the kind decides whether it may replace one that holds data.
    kind: match.kind,
    fields: match.fields?.map(formatPath),
  }));
  return stableJson([relevant, declaredImmutable(rules, facts).map(formatPath)]);
}

/** A rule for this one object, as a line of `replaceRules`. */
export function suggestedRule(facts: KindFacts, { name, namespace, tenant, bundle }: RuleSubject): string {
  // A custom kind may share its name with a built-in one.
  const group = KNOWN_KINDS.includes(facts) || facts.group === '' ? undefined : facts.group;
  const match = Object.entries({ group, tenant, bundle, namespace, name }).flatMap(([key, value]) =>
    value === undefined ? [] : [`${key}: ${JSON.stringify(value)}`],
  );
  const strategy = facts.gentlestStrategy ?? 'recreate';
  return `- { match: { ${[`kind: ${facts.kind}`, ...match].join(', ')} }, strategy: ${strategy}${facts.holdsData ? ', allowDataLoss: true' : ''} }`;
}
