import { RECORD_TYPE } from '../../converge/record-store.js';
import { objectAt, textAt, type JsonObject } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import { editAt, restated, wantStatus } from '../editing.js';
import type { MirroredKind, Scene, Want } from '../kind.js';
import { UID_MARK } from '../naming.js';
import { EVENTS, NODES, PRIORITY_CLASSES } from '../resources.js';
import { secrets } from './config-data.js';
import { isSystemClass } from './priority-classes.js';

/** The source's status, for an imported object. */
export function statusForward({ source, copy }: Scene): (Want | undefined)[] {
  return [copy && wantStatus('copy', copy, restated(source.status, source, copy))];
}

export const importedSecrets: MirroredKind = {
  ...secrets,
  translate: (copy, scene) => (copy.type === RECORD_TYPE ? undefined : secrets.translate?.(copy, scene)),
};

export const importedPriorityClasses: MirroredKind = {
  resource: PRIORITY_CLASSES,
  translate: (copy) => (isSystemClass(copy.metadata.name) ? undefined : copy),
};

const ROOMY = { cpu: '1k', memory: '1Pi', 'ephemeral-storage': '1Pi', pods: '10k' };

/** A node that one of the tenant's Pods is on. A stand-in tells the node's name and nothing else. */
export const nodes: MirroredKind = {
  resource: NODES,
  unmarked: 'stays',
  incidental: true,
  standIn: ({ name }) => ({
    ...{
      apiVersion: 'v1',
      kind: 'Node',
      metadata: {
        name,
        labels: { 'kubernetes.io/hostname': name.slice(0, 63).replace(/[-.]+$/, ''), 'kubernetes.io/os': 'linux' },
      },
    },
    status: {
      capacity: ROOMY,
      allocatable: ROOMY,
      conditions: [{ type: 'Ready', status: 'True', reason: 'StandIn', message: 'a stand-in for a node of the host' }],
    },
  }),
  // Taints and address ranges are each cluster's own, and so is what its controllers note in annotations.
  translate: (copy) => ({
    ...copy,
    metadata: { ...copy.metadata, annotations: {} },
    spec: { unschedulable: objectAt(copy, 'spec').unschedulable },
  }),
  wants({ source, copy }) {
    if (!copy) return [];
    const { capacity, allocatable, addresses, nodeInfo, conditions } = objectAt(source, 'status');
    // A heartbeat is no change, and the Lease tells of it.
    const quiet = (condition: JsonObject): JsonObject => ({ ...condition, lastHeartbeatTime: undefined });
    const status = {
      ...objectAt(copy, 'status'),
      capacity,
      allocatable,
      addresses,
      ...(nodeInfo && { nodeInfo }),
      conditions,
    };
    return [wantStatus('copy', copy, editAt(status, 'conditions[*]', quiet))];
  },
};

/** The tenant's server expires its copy of an Event by itself. One this old is not brought back. */
const MAX_EVENT_AGE_MS = 30 * 60_000;

function translateEvent(event: KubeObject, scene: Scene): KubeObject | undefined {
  const involved = objectAt(event, 'involvedObject');
  const text = (key: string): string => textAt(involved, key) ?? '';
  const about = scene.origin(
    { apiVersion: text('apiVersion'), kind: text('kind') },
    { namespace: text('namespace'), name: text('name') },
  );
  const time =
    textAt(event, 'series', 'lastObservedTime') ??
    textAt(event, 'lastTimestamp') ??
    textAt(event, 'eventTime') ??
    scene.source.metadata.creationTimestamp ??
    '';
  if (
    !about?.source ||
    (text('uid') !== '' && text('uid') !== about.copy?.metadata.uid) ||
    Date.now() - Date.parse(time) > MAX_EVENT_AGE_MS
  )
    return undefined;
  const {
    apiVersion,
    kind,
    metadata: { namespace, name, uid },
  } = about.source;
  if (textAt(about.copy?.metadata.annotations, UID_MARK) !== uid) return undefined;
  return {
    ...{ apiVersion: 'v1', kind: 'Event', metadata: { name: event.metadata.name, namespace: namespace ?? 'default' } },
    involvedObject: { apiVersion, kind, namespace, name, uid, fieldPath: involved.fieldPath },
    ...{
      type: event.type,
      reason: event.reason,
      message: scene.inTenantTerms(textAt(event, 'message') ?? '', about.source),
    },
    source: { component: textAt(event, 'source', 'component') ?? event.reportingComponent },
    count: objectAt(event, 'series').count ?? event.count ?? 1,
    firstTimestamp: event.firstTimestamp ?? event.eventTime ?? time,
    lastTimestamp: time,
  };
}

export const events: MirroredKind = { resource: EVENTS, incidental: true, translate: translateEvent };
