import type { Api } from '../support/api.js';

/**
 * The Events of a namespace, without those of the API server's own IP repair controller. That controller compares two
 * caches, so it sometimes warns when a Service gains or loses a cluster IP, whoever made the change.
 */
export async function serviceEvents(api: Api, namespace: string) {
  const events = await api.list('events', namespace);
  return events.filter(({ reportingComponent }) => reportingComponent !== 'ipallocator-repair-controller');
}
