import { hasCode, type ApiError } from './errors.js';

export function isNamespaceTerminating(error: ApiError): boolean {
  return error.causes.some(({ reason }) => reason === 'NamespaceTerminating');
}

/** Whether the server has refused a create because its namespace is terminating, or no longer exists. */
export function isNamespaceEnding(error: unknown): boolean {
  if (hasCode(error, 404)) return error.subject.kind === 'namespaces';
  return hasCode(error, 403) && isNamespaceTerminating(error);
}
