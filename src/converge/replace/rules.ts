import picomatch from 'picomatch';
import type { ReplaceRuleConfig, RulesConfig } from '../../config/schema.js';
import { formatPath, within, type FieldPath } from '../../json/path.js';
import { stableJson } from '../../json/text.js';
import type { Json } from '../../json/value.js';
import { KNOWN_KINDS } from '../../kinds/catalog.js';
import type { KindFacts } from '../../kinds/facts.js';
import { matchesLabels } from '../../kinds/label-selector.js';
import type { RuleSubject } from '../target.js';

export const DEFAULT_TIMEOUT_MS = 5 * 60_000;

/** The rule that applies by default when a tenant has deleted its object and created it again. */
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

/** Returns the rules that match an object, without regard to their `fields`. */
function candidates(rules: RulesConfig, facts: KindFacts, subject: RuleSubject): ReplaceRuleConfig[] {
  return rules.replaceRules.filter(
    ({ match }) =>
      isFor(match, facts) &&
      (['name', 'namespace', 'tenant', 'bundle'] as const).every((key) => matchesGlob(match[key], subject[key])) &&
      matchesLabels(match.selector, subject.labels),
  );
}

/** Returns the first rule that matches the object and covers all the immutable fields that differ. */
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

/**
 * Serializes the rules that apply to one object, so that a change to any other rule leaves its problems as they are.
 */
export function rulesText(rules: RulesConfig, facts: KindFacts, subject: RuleSubject): string {
  const relevant = candidates(rules, facts, subject).map(({ match, timeout, ...rest }): Json => ({
    ...rest,
    // A rule may replace an object that holds data only if it names the kind, so this is part of the text.
    kind: match.kind,
    fields: match.fields?.map(formatPath),
  }));
  return stableJson([relevant, declaredImmutable(rules, facts).map(formatPath)]);
}

/** Returns a rule for this one object, as a line that the operator can paste into `replaceRules`. */
export function suggestedRule(facts: KindFacts, { name, namespace, tenant, bundle }: RuleSubject): string {
  // The group is added for a custom kind, because a built-in kind can have the same name.
  const group = KNOWN_KINDS.includes(facts) || facts.group === '' ? undefined : facts.group;
  const match = Object.entries({ group, tenant, bundle, namespace, name }).flatMap(([key, value]) =>
    value === undefined ? [] : [`${key}: ${JSON.stringify(value)}`],
  );
  const strategy = facts.suggestedStrategy ?? 'recreate';
  return `- { match: { ${[`kind: ${facts.kind}`, ...match].join(', ')} }, strategy: ${strategy}${facts.holdsData ? ', allowDataLoss: true' : ''} }`;
}
