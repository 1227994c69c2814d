import { parsePaths } from '../../json/path.js';
import { objectAt, textAt } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import type { KindImport } from '../kind.js';
import type { SyncContext } from '../sync-context.js';
import { UID_MARK } from '../mapping/names.js';
import { EVENTS, NAMESPACES } from '../resources.js';

/** The tenant's API server expires its copy of an Event. An Event older than this is not imported again. */
const MAX_EVENT_AGE_MS = 30 * 60_000;

/**
 * The host's API server reports this for a healthy new Service when its own caches race, and then repairs it by itself.
 */
const SPURIOUS_REASON = 'ClusterIPNotAllocated';

function lastSeen(event: KubeObject): string | undefined {
  return textAt(event, 'series', 'lastObservedTime') ?? textAt(event, 'lastTimestamp') ?? textAt(event, 'eventTime');
}

/** A terminating namespace accepts no new Event, and each of its Pods causes some while it stops. */
function isBeingDeleted(namespace: string, context: SyncContext): boolean {
  return context.cache.metadataOf(NAMESPACES, { name: namespace })?.metadata.deletionTimestamp !== undefined;
}

function translateEvent(event: KubeObject, context: SyncContext): KubeObject | undefined {
  const involved = objectAt(event, 'involvedObject');
  const text = (key: string): string => textAt(involved, key) ?? '';
  const counterpart = context.cache.counterpartOfCopy(
    { apiVersion: text('apiVersion'), kind: text('kind') },
    { namespace: text('namespace'), name: text('name') },
  );
  const time = lastSeen(event) ?? context.source.metadata.creationTimestamp ?? '';
  if (
    !counterpart?.source ||
    (text('uid') !== '' && text('uid') !== counterpart.copy?.metadata.uid) ||
    context.nowMs - Date.parse(time) > MAX_EVENT_AGE_MS
  )
    return undefined;
  const {
    apiVersion,
    kind,
    metadata: { namespace, name, uid },
  } = counterpart.source;
  if (textAt(counterpart.copy?.metadata.annotations, UID_MARK) !== uid) return undefined;
  if (namespace && isBeingDeleted(namespace, context)) return undefined;
  return {
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { name: event.metadata.name, namespace: namespace ?? 'default' },
    involvedObject: { apiVersion, kind, namespace, name, uid, fieldPath: involved.fieldPath },
    type: event.type,
    reason: event.reason,
    message: context.cache.withTenantNames(textAt(event, 'message') ?? '', counterpart.source),
    source: {
      component: textAt(event, 'source', 'component') ?? event.reportingComponent,
      host: textAt(event, 'source', 'host'),
    },
    action: event.action,
    reportingComponent: event.reportingComponent,
    count: objectAt(event, 'series').count ?? event.count ?? 1,
    firstTimestamp: event.firstTimestamp ?? event.eventTime ?? time,
    lastTimestamp: time,
  };
}

export const events: KindImport = {
  resource: EVENTS,
  lifecycle: 'appendOnly',
  cache: { readsMetadataOf: [NAMESPACES] },
  // These fields never change, and adding them to an Event that is already imported is not worth a write.
  fields: { hostOwned: parsePaths('source.host', 'action', 'reportingComponent') },
  toVirtual: (event, context) => (event.reason === SPURIOUS_REASON ? undefined : translateEvent(event, context)),
};
