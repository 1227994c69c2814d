// Compares both clusters with the books. It reads the servers directly, and asks the syncer nothing.
import { gunzipSync } from 'node:zlib';
import type { Api } from '../support/api.js';
import { differs, foreignKey, foreignViolation, sourceUidOf, type Books, type SyncContext } from './books.js';
import { HOST_NOTE } from './changes.js';
import {
  claims,
  configMaps,
  copyAt,
  idOf,
  KINDS,
  pods,
  secrets,
  services,
  SLOTS,
  STILL,
  type Kind,
  type Slot,
} from './kinds.js';
import { HOST_NAMESPACE, TENANT } from './layout.js';
import { checkHostNamespaces } from './namespaces.js';
import { checkImports } from './sharing-oracle.js';

const PURPOSE = 'vcsync.io/purpose';
export const RECORD = `vcsync.tenant.${TENANT}`;
const POD_OWNER = `vcsync.pod-owner.${TENANT}`;

/** One slot as it is in both clusters, and as the tenant wrote it. */
interface Found {
  readonly slot: Slot;
  readonly written: any;
  readonly source: any;
  readonly copies: any[];
}

const ownLabels = ({ metadata }: any) =>
  Object.fromEntries(Object.entries(metadata.labels ?? {}).filter(([key]) => !key.includes('vcsync.io/')));
const viewOf = ({ kind }: Slot, object: any) => ({ labels: ownLabels(object), ...kind.view(object) });
const markedId = (kind: Kind, { metadata: { annotations = {} } }: any) =>
  idOf(kind, { namespace: annotations['vcsync.io/namespace'], name: annotations['vcsync.io/name'] });

function* checkSource({ slot, written, source }: Found, books: Books) {
  if (!written) {
    if (source) yield `deletion held up: ${slot.id}`;
  } else if (slot.kind === pods && books.evicted.has(written.metadata.uid)) {
    const hasEnded = ['Failed', 'Succeeded'].includes(source?.status.phase) && !source.metadata.deletionTimestamp;
    if (source && !hasEnded) yield `out of step: the evicted ${slot.id} is still ${source.status.phase}`;
  } else if (source?.metadata.uid !== written.metadata.uid || source.metadata.deletionTimestamp) {
    yield `tenant's object lost: ${slot.id}`;
  } else yield* differs(`tenant's object changed: ${slot.id}`, viewOf(slot, source), viewOf(slot, written));
}

function wantsCopy({ slot, written }: Found, all: readonly Found[], books: Books): boolean {
  if (!written || books.evicted.has(written.metadata.uid)) return false;
  if (slot.kind === configMaps) return written.metadata.labels.mirrored === 'yes';
  if (slot.kind !== secrets) return true;
  const users = all.filter((other) => other.slot.kind === pods && other.slot.namespace === slot.namespace);
  return users.some(({ source }) => source && pods.view(source).uses[1] === slot.name);
}

/** What the host owns, and the tenant's object must show. */
function shownBack(kind: Kind, { spec, status }: any) {
  if (kind === pods) return { node: spec.nodeName, phase: status.phase, podIP: status.podIP };
  if (kind === claims) return { phase: status.phase, capacity: status.capacity };
  return kind === services ? { nodePort: spec.ports[0].nodePort } : {};
}

function* checkCopy({ slot, written, source }: Found, copy: any, { stage: { layout }, books }: SyncContext) {
  const { kind, id } = slot;
  const { uid, namespace, name, resourceVersion, deletionTimestamp, annotations } = copy.metadata;
  const wanted = viewOf(slot, written);
  yield* differs(`out of step: the copy of ${id}`, viewOf(slot, copy), kind.onHost?.(wanted, slot, layout) ?? wanted);
  yield* differs(`out of step: the source UID on the copy of ${id}`, sourceUidOf(copy), written.metadata.uid);
  if (source) yield* differs(`out of step: the status of ${id}`, shownBack(kind, source), shownBack(kind, copy));
  if (deletionTimestamp) yield `out of step: the copy of ${id} is terminating`;
  const place = copyAt(slot, layout).metadata;
  yield* differs(`out of step: the namespace of ${id}`, namespace, place.namespace);
  if (slot.name !== 'renamed') yield* differs(`out of step: the name of ${id}`, name, place.name);
  if (books.notes.has(uid))
    yield* differs(`host's note lost: that on ${id}`, annotations[HOST_NOTE], books.notes.get(uid));
  if (slot.name === STILL && (books.stillVersions.get(id) ?? resourceVersion) !== resourceVersion)
    yield `needless write: the copy of ${id} has changed`;
}

export const stateOf = (record: any) =>
  JSON.parse(gunzipSync(Buffer.from(record.data['record.json.gz'], 'base64')).toString());

/** What `vcsync status` would show: a conflict between this very source and the object that has its name. */
function* checkConflict({ slot, written }: Found, squatter: any, record: any) {
  const { verdicts } = stateOf(record);
  const basis = `${squatter.metadata.uid} ${written.metadata.uid}`;
  const isReported = Object.values<any[]>(verdicts)
    .flat()
    .some((verdict) => verdict.state === 'conflict' && verdict.basis === basis);
  if (!isReported) yield `conflict not reported: that of ${slot.id}`;
}

function* checkSlot(found: Found, all: readonly Found[], scene: SyncContext, record: any) {
  const { stage, books } = scene;
  const { slot, written, source, copies } = found;
  const uid = source?.metadata.uid;
  if (books.mayFail.has(uid) && !books.spent.has(uid) && source.status.phase === 'Failed') books.evicted.add(uid);
  yield* checkSource(found, books);
  const isWanted = wantsCopy(found, all, books);
  const squatter = books.foreign.get(foreignKey(copyAt(slot, stage.layout)));
  if (isWanted && squatter) yield* checkConflict(found, squatter, record);
  const count = isWanted && !squatter ? 1 : 0;
  const spent = count > 0 ? books.spent.get(written.metadata.uid) : undefined;
  if (spent && !copies.some(({ metadata }) => metadata.uid === spent))
    yield `${slot.kind === claims ? 'claim' : 'Pod'} lost: the copy of ${slot.id} has gone`;
  else if (copies.length !== count) yield `out of step: ${slot.id} has ${copies.length} copies, not ${count}`;
  else if (count > 0) yield* checkCopy(found, copies[0], scene);
}

/** A Pod on the host has one Secret of tokens, a bound claim one stand-in volume, and a Pod's node a stand-in. */
async function checkCompanions(virtual: Api, all: readonly Found[], hostSecrets: readonly any[]) {
  const [volumes, nodes] = await Promise.all([virtual.list('persistentvolumes'), virtual.list('nodes')]);
  const copies = all.filter(({ slot }) => slot.kind === pods).flatMap((found) => found.copies);
  const tokens = hostSecrets.filter(({ metadata }) => metadata.labels?.[PURPOSE] === 'tokens');
  const bound = all.filter(({ slot, source }) => slot.kind === claims && source?.spec.volumeName);
  const sorted = (lines: string[]) => [...new Set(lines)].sort();
  return [
    ...differs(
      'out of step: the list of Pods with tokens',
      tokens.flatMap(({ data }) => Object.keys(data).map((key) => key.split('.')[0])).sort(),
      sorted(copies.map(sourceUidOf)),
    ),
    ...differs(
      'out of step: the list of stand-in volumes',
      sorted(volumes.map(({ metadata, spec, status }) => `${metadata.name} ${spec.claimRef?.uid} ${status.phase}`)),
      sorted(bound.map(({ source }) => `${source.spec.volumeName} ${source.metadata.uid} Bound`)),
    ),
    ...differs(
      'out of step: the list of nodes',
      sorted(nodes.map(({ metadata }) => metadata.name)),
      sorted(copies.flatMap(({ spec }) => spec.nodeName ?? [])),
    ),
  ];
}

/** Each Pod that is a copy has one owner, and no other copy has any. */
function* checkOwners(copies: readonly any[], ownerIn: (namespace: string) => any) {
  for (const { kind, metadata } of copies) {
    const owner = kind === 'Pod' ? ownerIn(metadata.namespace) : undefined;
    const expected =
      kind === 'Pod'
        ? [{ apiVersion: 'v1', kind: owner?.kind, name: owner?.metadata.name, uid: owner?.metadata.uid }]
        : undefined;
    yield* differs(`out of step: the owners of ${kind} ${metadata.name}`, metadata.ownerReferences, expected);
  }
}

/** The Pods' owner is one Secret with a finalizer or, with `hostNamespaces`, each Pod's Namespace. */
async function checkPodOwner({ stage: { host, layout } }: SyncContext, secret: any, copies: readonly any[]) {
  if (!layout.hasHostNamespaces)
    return [
      ...differs("out of step: the finalizers of the Pods' owner", secret?.metadata.finalizers, [
        'vcsync.io/pod-owner',
      ]),
      ...checkOwners(copies, () => secret),
    ];
  const namespaces = await host.list('namespaces');
  return [...checkOwners(copies, (name) => namespaces.find(({ metadata }) => metadata.name === name))];
}

/** The API server makes its own objects in these namespaces. */
const isFromServer = ({ metadata }: any) =>
  ['default', 'kube-system'].includes(metadata.namespace) && !metadata.labels?.['vcsync.io/tenant'];

/** Everything that is not as it must be once the syncer has caught up. */
export async function discrepancies(scene: SyncContext): Promise<string[]> {
  const {
    stage: { host, virtual },
    books,
  } = scene;
  const lists = await Promise.all(
    KINDS.map(async (kind) => ({
      kind,
      sources: await virtual.list(kind.resource),
      onHost: (await host.list(kind.resource)).filter((object) => !isFromServer(object)),
    })),
  );
  const isCopy = (object: any) =>
    !books.foreign.has(foreignKey(object)) &&
    !books.shared.has(foreignKey(object)) &&
    !books.kept.has(object.metadata.uid) &&
    !object.metadata.labels?.[PURPOSE] &&
    ![RECORD, POD_OWNER].includes(object.metadata.name);
  const all = lists.flatMap(({ kind, sources, onHost }) =>
    SLOTS.filter((slot) => slot.kind === kind).map((slot) => ({
      slot,
      written: books.written.get(slot.id),
      source: sources.find(({ metadata }) => idOf(kind, metadata) === slot.id),
      copies: onHost.filter((object) => isCopy(object) && markedId(kind, object) === slot.id),
    })),
  );
  const onHost = lists.flatMap((list) => list.onHost);
  const strays = onHost.filter((object) => isCopy(object) && !all.some(({ copies }) => copies.includes(object)));
  const liveOf = (key: string) => onHost.find((object) => foreignKey(object) === key);
  return [
    ...[...books.foreign].flatMap(([key, made]) => foreignViolation(made, liveOf(key)) ?? []),
    ...[...books.kept]
      .filter(([uid]) => !onHost.some(({ metadata }) => metadata.uid === uid && !metadata.deletionTimestamp))
      .map(([, claim]) => `claim lost: ${foreignKey(claim)} was not kept after a restore`),
    ...strays.map((object) => `out of step: ${foreignKey(object)} is on the host for no reason`),
    ...all.flatMap((found) => [...checkSlot(found, all, scene, liveOf(`Secret ${HOST_NAMESPACE}/${RECORD}`))]),
    ...(await checkPodOwner(scene, liveOf(`Secret ${HOST_NAMESPACE}/${POD_OWNER}`), onHost.filter(isCopy))),
    ...(await checkCompanions(virtual, all, onHost)),
    ...(await checkImports(scene)),
    ...(await checkHostNamespaces(scene)),
  ];
}
