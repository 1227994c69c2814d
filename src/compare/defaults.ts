import { listAt, type Json } from '../json/value.js';

/**
 * The OpenAPI schema lists few of the built-in defaults, so any scalar inside an atomic list may be a default. These
 * are the only structs and maps that the server defaults inside such a list, as `package.GoType.field`.
 */
const FILLED_IN = new Set([
  'core.LimitRangeItem.default',
  'core.LimitRangeItem.defaultRequest',
  'core.PersistentVolumeClaim.status',
]);

export function isFilledIn(goType: string, field: string): boolean {
  return FILLED_IN.has(`${goType}.${field}`);
}

/** The only built-in field that the server stores under two names. */
export const SERVICE_ACCOUNT = { name: 'serviceAccountName', formerName: 'serviceAccount', default: 'default' };

export function formerNameOf(goType: string, field: string): string | undefined {
  return goType === 'core.PodSpec' && field === SERVICE_ACCOUNT.name ? SERVICE_ACCOUNT.formerName : undefined;
}

/** Whether the server appends expressions to the label selector of this affinity term or topology spread constraint. */
export function extendsSelector(term: Json | undefined): boolean {
  return listAt(term, 'matchLabelKeys').length + listAt(term, 'mismatchLabelKeys').length > 0;
}
