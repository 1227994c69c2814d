// The checks of what happened on the way, which no end state shows.
import { gunzipSync } from 'node:zlib';
import type { Api } from '../../support/api.js';
import type { ProxiedRequest } from '../../support/proxy.js';
import { sourceUidOf } from '../books.js';
import { SIDES, SYNCER_USER, type Side } from '../stage.js';
import { describe } from './points.js';
import type { Scenario, World } from './scenario.js';

/** How often the programs created or deleted each object. */
export type Tally = ReadonlyMap<string, number>;

const RECORD_PREFIX = 'vcsync.tenant.';
const hasEnded = (pod: any) => ['Succeeded', 'Failed'].includes(pod.status?.phase);
const isLive = (object: any) => object !== undefined && !object.metadata.deletionTimestamp && !hasEnded(object);

/** A review is sent as a create, but stores nothing. */
export const isReview = ({ resource = '' }: { resource?: string }) =>
  /^(self)?(subject|token).*reviews$/.test(resource);

/** From the audit logs. Reservations, tokens and Events may repeat after a crash, so they are not counted. */
export async function tallyOf(scenario: Scenario, world: World): Promise<Tally> {
  const tally = new Map<string, number>();
  for (const side of SIDES)
    for (const write of await world[side].plane.writes(SYNCER_USER)) {
      if (write.dryRun || isReview(write) || write.code >= 300 || !/^(create|delete)/.test(write.verb)) continue;
      const what = describe(scenario, side, write);
      if (write.resource === 'events' || write.subresource === 'token' || scenario.isReservation?.(what)) continue;
      tally.set(what, (tally.get(what) ?? 0) + 1);
    }
  return tally;
}

/**
 * The brake holds deletes and overwrites, not creates (docs/how-it-works/deletion-brake.md). So while a cluster shows
 * an older state, a deleted object may get its copy back, and lose it again afterwards. These are those two writes.
 * A delete that comes first is never among them.
 */
export function revivalsIn(writes: readonly string[]): string[] {
  const names = writes.map((write) => write.replace(/ #\d+$/, ''));
  const open = new Set<string>();
  return names.flatMap((name) => {
    if (name.includes(' create ')) open.add(name);
    const create = name.replace(' delete ', ' create ');
    if (create === name || !open.delete(create)) return [];
    // A namespace takes its objects with it.
    const [, side, namespace] = /^(\w+) delete namespaces (.+)$/.exec(name) ?? [];
    const contents = [...open].filter((one) => one.startsWith(`${side} `) && one.includes(` ${namespace}/`));
    for (const one of contents) open.delete(one);
    return [create, name, ...contents];
  });
}

/** After a step that started early, the work of the step before it may never have been due. */
export function* compareTallies(clean: Tally, found: Tally, hasStartedEarly: boolean) {
  for (const what of new Set([...clean.keys(), ...found.keys()])) {
    const [expected, count] = [clean.get(what) ?? 0, found.get(what) ?? 0];
    if (count > expected || (count < expected && !hasStartedEarly))
      yield `other writes than in the clean run: ${what} happened ${count} times, not ${expected}`;
  }
}

function mountedBy({ spec }: any): string[] {
  const sources = (spec.volumes ?? []).flatMap((volume: any) => volume.projected?.sources ?? volume);
  return sources.flatMap(({ configMap, secret, persistentVolumeClaim }: any) => [
    `configmaps ${configMap?.name}`,
    `secrets ${secret?.secretName ?? secret?.name}`,
    `persistentvolumeclaims ${persistentVolumeClaim?.claimName}`,
  ]);
}

/** What is live and needs the host's object that a delete is for. */
export async function neededOnHost({ host, virtual }: World, request: ProxiedRequest): Promise<string | undefined> {
  const { resource = '', namespace, name = '', body } = request;
  if (!['pods', 'persistentvolumeclaims', 'namespaces', 'configmaps', 'secrets'].includes(resource)) return undefined;
  const object = await host.get(resource, namespace, name);
  if (!object || object.metadata.uid !== (body?.preconditions?.uid ?? object.metadata.uid)) return undefined;
  if (resource !== 'pods' && resource !== 'namespaces') {
    const pods = await host.list('pods', namespace);
    const user = pods.find((pod) => isLive(pod) && mountedBy(pod).includes(`${resource} ${name}`));
    if (user) return `the host's Pod ${user.metadata.name}`;
    if (resource !== 'persistentvolumeclaims') return undefined;
  }
  const sources = await virtual.list(resource);
  return isLive(sources.find(({ metadata }) => metadata.uid === sourceUidOf(object))) ? 'its source' : undefined;
}

/** A tenant's Pod is needed for as long as its copy runs, unless the tenant is deleting it. */
export async function neededInVirtual({ host, virtual }: World, request: ProxiedRequest): Promise<string | undefined> {
  if (request.resource !== 'pods') return undefined;
  const { metadata } = (await virtual.get('pods', request.namespace, request.name ?? '')) ?? {};
  if (!metadata || metadata.deletionTimestamp || metadata.uid !== (request.body?.preconditions?.uid ?? metadata.uid))
    return undefined;
  return (await host.list('pods')).some((copy) => sourceUidOf(copy) === metadata.uid && isLive(copy))
    ? 'its copy'
    : undefined;
}

/** The holder of a Lease that the sender has written, if the sender has never written that holder into it. */
export async function otherHolderOf(host: Api, leaseWrites: readonly ProxiedRequest[]): Promise<string | undefined> {
  const last = leaseWrites.findLast(({ name }) => name?.startsWith(RECORD_PREFIX));
  if (!last) return undefined;
  const holder = (await host.get('leases', last.namespace, last.name!))?.spec.holderIdentity ?? 'nobody';
  return leaseWrites.some(({ body }) => JSON.stringify(body).includes(`"${holder}"`)) ? undefined : holder;
}

/**
 * The copies of run-once Pods that have neither a node nor the condition `HandedOver`. The manual's one window in which
 * a Pod can run twice is a crash in that state, if vcsync stays down for the whole life of the copy.
 */
export async function copiesNotHandedOver({ host, virtual }: World): Promise<any[]> {
  const uids = (await virtual.list('pods'))
    .filter(({ spec }) => spec.restartPolicy !== 'Always' && !spec.nodeName)
    .filter(({ status }) => !status.conditions?.some(({ type }: any) => type === 'vcsync.io/HandedOver'))
    .map(({ metadata }) => metadata.uid);
  return uids.length > 0 ? (await host.list('pods')).filter((copy) => uids.includes(sourceUidOf(copy))) : [];
}

export async function brakedTenants(host: Api): Promise<string[]> {
  return (await host.list('secrets')).flatMap(({ metadata: { name }, data }) => {
    if (!name.startsWith(RECORD_PREFIX) || !data?.['record.json.gz']) return [];
    const { brake, hostRollbackReason } = JSON.parse(
      gunzipSync(Buffer.from(data['record.json.gz'], 'base64')).toString(),
    );
    return brake?.is === 'set' || hostRollbackReason ? [name.slice(RECORD_PREFIX.length)] : [];
  });
}

/** The Events of both clusters and the programs' output, line by line. */
export async function reportsOf(world: World): Promise<string[]> {
  const events = await Promise.all(SIDES.map(async (side: Side) => world[side].list('events')));
  return [...events.flat().map(({ reason, message }) => `${reason}: ${message}`), ...world.output().split('\n')];
}

export async function checkReports({ problems = [], secrets = [] }: Scenario, world: World) {
  const lines = problems.length + secrets.length > 0 ? await reportsOf(world) : [];
  const isShown = (secret: string) => lines.some((line) => line.includes(secret) || line.includes(btoa(secret)));
  return {
    unreported: problems
      .filter((one) => !lines.some((line) => one.test(line)))
      .map((one) => `problem not reported: ${one}`),
    shown: secrets.filter(isShown).map((secret) => `secret shown: ${secret}`),
  };
}
