import { entries, listAt, own, textAt, type Json } from '../json/value.js';

interface Requirement {
  readonly key: string;
  readonly operator: string;
  readonly values: readonly Json[];
}

function requirementsOf(selector: Json | undefined): Requirement[] {
  return [
    ...entries(own(selector, 'matchLabels')).map(([key, value]) => ({ key, operator: 'In', values: [value] })),
    ...listAt(selector, 'matchExpressions').map((expression) => ({
      key: textAt(expression, 'key') ?? '',
      operator: textAt(expression, 'operator') ?? '',
      values: listAt(expression, 'values'),
    })),
  ];
}

/** Whether a label selector matches. An empty or absent one matches everything. */
export function matchesLabels(selector: Json | undefined, labels: Json | undefined): boolean {
  return requirementsOf(selector).every(({ key, operator, values }) => {
    const value = own(labels, key);
    if (operator === 'Exists' || operator === 'DoesNotExist') return (value !== undefined) === (operator === 'Exists');
    return (value !== undefined && values.includes(value)) === (operator === 'In');
  });
}

/** Formats a label selector for a query string. Nothing is escaped, so its keys and values must already be valid. */
export function selectorText(selector: Json | undefined): string {
  return requirementsOf(selector)
    .map(({ key, operator, values }) => {
      if (operator === 'Exists' || operator === 'DoesNotExist') return operator === 'Exists' ? key : `!${key}`;
      return `${key} ${operator.toLowerCase()} (${values.filter((value) => typeof value === 'string').join(',')})`;
    })
    .join(',');
}
