import * as z from 'zod';
import { tryParseJson } from '../../../json/text.js';
import { at, listAt, objectAt, textAt, withValueAt, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { editAt } from '../editing.js';
import { inOrderOfPreference } from '../write-builders.js';
import type { Write } from '../../write.js';
import { addressesOf, matchingPort, typeOf } from './service-fields.js';

// Gives a tenant's Service the cluster IPs of its copy, and keeps its UID. A cluster IP can change only along with the
// type, so this takes two writes: to ExternalName, and back. The first write saves the old spec in an annotation, so
// that any later pass can finish the move.

export const MOVE_ANNOTATION = 'vcsync.io/cluster-ip-move';
/** The external name between the two writes. It never resolves. */
const PLACEHOLDER_NAME = 'cluster-ip-move.vcsync.invalid';
/** The limit ends a loop with another writer, such as a second host that mirrors the same Service. */
const MAX_MOVES = 3;

/** The fields that an ExternalName Service cannot have. */
const CLEARED_FIELDS = [
  'clusterIP',
  'clusterIPs',
  'ipFamilies',
  'ipFamilyPolicy',
  'internalTrafficPolicy',
  'externalTrafficPolicy',
  'healthCheckNodePort',
  'allocateLoadBalancerNodePorts',
  'loadBalancerClass',
  'loadBalancerSourceRanges',
];

const moveSchema = z.object({
  version: z.literal(1),
  /** The Service's UID. An exported manifest carries the annotation to other Services, where it must be ignored. */
  uid: z.string(),
  /** Each set of addresses is tried once. */
  tried: z.array(z.string()),
  /**
   * Whether the host refused the old addresses, or the owner had chosen them. The owner must then check its clients.
   */
  needsOwnerAction: z.boolean(),
  /** The part of the spec that the first write changed, as it was before. */
  spec: z.record(z.string(), z.json()),
});

export type ClusterIpMove = z.infer<typeof moveSchema>;

/** Returns the last move that was started for this Service. */
export function moveOf({ metadata }: KubeObject): ClusterIpMove | undefined {
  const { data } = moveSchema.safeParse(tryParseJson(textAt(metadata.annotations, MOVE_ANNOTATION) ?? ''));
  return data?.uid === metadata.uid ? data : undefined;
}

export function isMoving(service: KubeObject): boolean {
  return typeOf(service) === 'ExternalName' && textAt(service, 'spec', 'externalName') === PLACEHOLDER_NAME;
}

/** Returns a Service that is between the two writes as it was before the first. Any other Service is unchanged. */
export function beforeMove(service: KubeObject): KubeObject {
  const saved: JsonObject | undefined = isMoving(service) ? moveOf(service)?.spec : undefined;
  if (!saved) return service;
  const fields = Object.fromEntries(['type', ...CLEARED_FIELDS].map((field) => [field, saved[field]]));
  const ports = listAt(service, 'spec', 'ports').map((port) => ({
    ...objectAt(port),
    nodePort: at(matchingPort(port, { spec: saved }), 'nodePort'),
  }));
  return editAt(service, 'spec', (spec) => ({ ...spec, ...fields, ports, externalName: undefined }));
}

const withoutNodePorts = (service: KubeObject): KubeObject =>
  editAt(service, 'spec.ports[*]', (port) => ({ ...port, nodePort: undefined }));

/** Returns the first write. Undefined if this move has already been tried. */
export function beginMove(source: KubeObject, copy: KubeObject, needsOwnerAction: boolean): Write | undefined {
  const target = addressesOf(copy).join();
  const tried = moveOf(source)?.tried ?? [];
  if (tried.includes(target) || tried.length >= MAX_MOVES || source.metadata.deletionTimestamp) return undefined;

  const spec = objectAt(source, 'spec');
  const saved = Object.fromEntries(['type', 'ports', ...CLEARED_FIELDS].map((field) => [field, spec[field]]));
  const move = { version: 1, uid: source.metadata.uid, tried: [...tried, target], needsOwnerAction, spec: saved };
  const cleared = Object.fromEntries(CLEARED_FIELDS.map((field) => [field, undefined]));
  const next = withValueAt(
    withoutNodePorts({
      ...source,
      spec: { ...spec, ...cleared, type: 'ExternalName', externalName: PLACEHOLDER_NAME },
    }),
    ['metadata', 'annotations', MOVE_ANNOTATION],
    JSON.stringify(move),
  );
  return { on: 'source', label: 'releasing its cluster IP', do: 'update', object: source, next, needsLiveRead: true };
}

/**
 * Returns the alternatives for the second write. Each is sent only if the tenant's API server refuses the previous one.
 */
export function finishMove(source: KubeObject, copy: KubeObject | undefined): Write[] {
  const original = beforeMove(source);
  if (original === source) return [];
  const write = (label: string, service: KubeObject, fields: JsonObject = {}): Write => ({
    on: 'source',
    label,
    do: 'update',
    object: source,
    next: editAt(service, 'spec', (spec) => ({ ...spec, ...fields })),
  });
  const fallbacks = [
    write('restoring its cluster IP', original),
    write('taking any free cluster IP', withoutNodePorts(original), {
      clusterIP: undefined,
      clusterIPs: undefined,
      healthCheckNodePort: undefined,
    }),
  ];
  const clusterIPs = addressesOf(copy).slice(0, addressesOf(original).length);
  if (clusterIPs.length === 0) return inOrderOfPreference(fallbacks);

  const toCopy = write("taking its copy's cluster IP", original, {
    clusterIP: clusterIPs[0],
    clusterIPs,
    ipFamilies: listAt(copy, 'spec', 'ipFamilies').slice(0, clusterIPs.length),
    ...(clusterIPs.length < addressesOf(original).length && { ipFamilyPolicy: 'SingleStack' }),
  });
  const message = `The cluster IP changed from ${addressesOf(original).join(', ')} to ${clusterIPs.join(', ')}, where Pods reach this Service.`;
  // If the owner must act, the Service is reported as blocked, and that Event has more detail.
  const event = moveOf(source)?.needsOwnerAction ? undefined : { reason: 'ClusterIPChanged', message };
  return inOrderOfPreference([{ ...toCopy, event }, ...fallbacks]);
}
