import { listAt, type Json } from '../json/value.js';

/**
 * The OpenAPI schema lists few of the built-in defaults, so any scalar inside an atomic list may be a default. These
 * are the only structs and maps that the server defaults inside such a list, as `package.GoType.field`.
 */
const DEFAULTED_FIELDS = new Set([
  'core.LimitRangeItem.default',
  'core.LimitRangeItem.defaultRequest',
  'core.PersistentVolumeClaim.status',
]);

export function isDefaultedByServer(goType: string, field: string): boolean {
  return DEFAULTED_FIELDS.has(`${goType}.${field}`);
}

/** The only built-in field that the server stores under two names. */
export const SERVICE_ACCOUNT_FIELD = { name: 'serviceAccountName', formerName: 'serviceAccount', default: 'default' };

export function formerNameOf(goType: string, field: string): string | undefined {
  return goType === 'core.PodSpec' && field === SERVICE_ACCOUNT_FIELD.name
    ? SERVICE_ACCOUNT_FIELD.formerName
    : undefined;
}

/** Whether the server appends expressions to the label selector of this affinity term or topology spread constraint. */
export function usesMatchLabelKeys(term: Json | undefined): boolean {
  return listAt(term, 'matchLabelKeys').length + listAt(term, 'mismatchLabelKeys').length > 0;
}
