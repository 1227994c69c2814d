import { listAt, type Json } from '../json/value.js';

/**
 * The schema has few of the built-in defaults. Inside a list that is one value, any scalar may be one. These are the
 * only structs and maps that the server fills in there, by the Go type that holds them.
 */
const FILLED_IN = new Set([
  'core.LimitRangeItem.default',
  'core.LimitRangeItem.defaultRequest',
  'core.PersistentVolumeClaim.status',
]);

export function isFilledIn(goType: string, field: string): boolean {
  return FILLED_IN.has(`${goType}.${field}`);
}

/** The one built-in field that the server keeps under two names. */
export const SERVICE_ACCOUNT = { name: 'serviceAccountName', formerName: 'serviceAccount', default: 'default' };

export function formerNameOf(goType: string, field: string): string | undefined {
  return goType === 'core.PodSpec' && field === SERVICE_ACCOUNT.name ? SERVICE_ACCOUNT.formerName : undefined;
}

/** Whether the server adds expressions to the selector of this affinity term or spread constraint. */
export function extendsSelector(term: Json | undefined): boolean {
  return listAt(term, 'matchLabelKeys').length + listAt(term, 'mismatchLabelKeys').length > 0;
}
