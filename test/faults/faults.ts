// Each fault, and how it is known to have hit something.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Fault, ProxiedRequest, Rule } from '../support/proxy.js';
import type { SyncContext } from './books.js';
import { isOnHost, make } from './changes.js';
import { configMaps, copyAt, pluralOf, SLOTS, STILL } from './kinds.js';
import { tendHost } from './node.js';
import { randomFrom } from './random.js';
import type { Deployment, Replica, Replicas } from './replicas.js';
import type { RestorableEtcds } from './restorable-etcd.js';
import { changeIn, changeOf, resourceOf, type Change, type FaultType, type Step, type Topic } from './schedule.js';
import { isLease, isWork, senderOf, servesCustomKinds, SIDES, UNCACHED, within, type Side } from './stage.js';

export interface Run extends SyncContext {
  readonly replicas: Replicas;
  readonly deployment: Deployment;
  readonly etcds: RestorableEtcds;
  /** How often each thing happened that is worth reporting beside the faults. */
  readonly tally: { changes: number; frozenPastLease: number };
}

/** A fault that has been set. One at the proxy may strike during a later step. */
export interface Injected {
  hasHit(): boolean;
  lift?(): void;
}

/** So long without a request, the syncer has most likely nothing more to send. It sets the pace, and decides no check. */
const LULL_MS = 60;
const LULL_LIMIT_MS = 3_000;

const isWrite = (request: ProxiedRequest) => request.write && isWork(request);
const hasLanded = ({ answered = 500 }: ProxiedRequest) => answered < 300;
const lull = async ({ stage }: Run) => stage.lull(LULL_MS, LULL_LIMIT_MS);

export async function makeAll(run: Run, changes: readonly Change[]) {
  for (const change of changes) {
    await make(run, change);
    run.tally.changes++;
    // Otherwise the next change races the syncer's answer to this one.
    if (change.n % 7 < 3) await lull(run);
  }
}

/** Makes the step's changes, and lets the syncer and the host's controllers answer them. */
async function stir(run: Run, { changes }: Step) {
  if (changes.length === 0) return;
  await makeAll(run, changes);
  await lull(run);
  if (await tendHost(run)) await lull(run);
}

/** Writes for the most part, and otherwise reads, dry runs and the openings of watches. Now and then, Leases too. */
function victims({ n }: Step) {
  if (n % 4) return isWrite;
  return (request: ProxiedRequest) => (isLease(request) ? n % 8 === 0 : !request.write);
}

function atProxy(faultOf: (step: Step) => Fault, matchOf: typeof victims = victims) {
  return async (run: Run, step: Step): Promise<Injected> => {
    const fault = { times: 1 + (step.n % 3), ...faultOf(step) };
    const rule = run.stage.proxies[step.side].on(matchOf(step), fault);
    await stir(run, step);
    const mustLand = fault.cutReply ?? fault.lands;
    return { hasHit: () => rule.hits.some((request) => !mustLand || hasLanded(request)), lift: () => rule.release() };
  };
}

/** Stirs with the syncer's next write held, before or after it has landed. */
async function holdWrite(run: Run, step: Step): Promise<Rule> {
  const rule = run.stage.proxies[step.side].hold(isWrite, { reply: step.n % 2 === 0, times: 1 });
  await stir(run, step);
  return rule;
}

/** The topic of a write that is for no slot. */
function topicOf({ resource, name = '' }: ProxiedRequest, side: Side): Topic | undefined {
  if (resource === 'namespaces' || resource === 'rolebindings') return 'namespaces';
  if (side === 'host') return undefined;
  if (resource === 'secrets') return name.endsWith('pull') ? 'pull' : 'operator';
  return resource === 'services' || resource === 'endpointslices' ? 'services' : undefined;
}

/** While a write is held, others change the very object that it is for. */
async function overtake(run: Run, step: Step): Promise<Injected> {
  const rule = await holdWrite(run, step);
  const [held] = rule.hits;
  const slot = SLOTS.find((one) => {
    const { namespace, name } = step.side === 'host' ? copyAt(one, run.stage.layout).metadata : one;
    const isNamed = step.side === 'host' ? held?.name?.startsWith(name) : held?.name === name;
    return one.name !== STILL && pluralOf(one.kind) === held?.resource && held.namespace === namespace && isNamed;
  });
  const topic = held && topicOf(held, step.side);
  const aimed = step.meanwhile.map((change) => {
    if (slot) return changeOf(randomFrom(change.n), slot);
    return topic ? changeIn(randomFrom(change.n), topic) : change;
  });
  await makeAll(run, aimed.slice(0, 2));
  rule.release();
  return { hasHit: () => rule.hits.length > 0 };
}

async function freezeWatch(run: Run, step: Step): Promise<Injected> {
  const resources = step.changes.map(resourceOf);
  const rule = run.stage.proxies[step.side].freezeWatches(
    ({ resource = '' }) => step.n % 5 === 0 || resources.includes(resource),
  );
  await stir(run, step);
  // Some never thaw, and the syncer has to notice by itself.
  return { hasHit: () => rule.heldAnEvent(), lift: () => (step.n % 4 === 0 ? undefined : rule.release()) };
}

/** The events of the step are lost with the watch. */
async function breakWatch(run: Run, step: Step): Promise<Injected> {
  const proxy = run.stage.proxies[step.side];
  const match = { resource: resourceOf(step.changes[0]!) };
  const wasOpen = proxy.openWatches(match).length > 0;
  proxy.freezeWatches(match);
  await stir(run, step);
  const isOpen = proxy.openWatches(match).length > 0;
  proxy.breakWatches((['reset', 'end', 410] as const)[step.n % 3]!, match);
  return { hasHit: () => wasOpen && isOpen };
}

async function kill(run: Run, step: Step): Promise<Injected> {
  const replica = await run.replicas.serving();
  const rule = await holdWrite(run, step);
  run.stage.trace(`${replica.name} is killed`);
  await replica.stop('SIGKILL');
  rule.release();
  await makeAll(run, step.meanwhile);
  await tendHost(run);
  replica.start();
  await run.replicas.serving();
  return { hasHit: () => true };
}

/** Until it has stored the Lease again, any write of this replica is a violation. */
function forbidWrites({ stage, books }: Run, { name }: Replica) {
  const leaseWrites: ProxiedRequest[] = [];
  const listener = (request: ProxiedRequest, side: Side) => {
    if (senderOf(request) !== name || !request.write) return;
    if (leaseWrites.some(hasLanded)) stage.listeners.delete(listener);
    else if (side === 'host' && isLease(request)) {
      if (request.name?.startsWith('vcsync.tenant.')) leaseWrites.push(request);
    } else books.violations.push(`write past the Lease: ${name} woke and sent ${request.verb} ${request.path}`);
  };
  stage.listeners.add(listener);
}

/** The replica is frozen in the middle of its work, with answers waiting for it. With another there, often past its Lease. */
async function freeze(run: Run, step: Step): Promise<Injected> {
  const { stage, replicas } = run;
  const replica = await replicas.serving();
  const isItsWork = (request: ProxiedRequest) => isWork(request) && senderOf(request) === replica.name;
  const rules = SIDES.map((side) => stage.proxies[side].hold(isItsWork, { reply: true }));
  await stir(run, step);
  stage.trace(`${replica.name} is frozen`);
  replica.signal('SIGSTOP');
  for (const rule of rules) rule.release();
  await makeAll(run, step.meanwhile);
  const others = replicas.all.filter((other) => other !== replica);
  if (others.length > 0 && step.n % 4) {
    await replicas.serving(others);
    await lull(run);
    await tendHost(run);
    forbidWrites(run, replica);
    run.tally.frozenPastLease++;
  } else await sleep(step.n);
  stage.trace(`${replica.name} wakes`);
  replica.signal('SIGCONT');
  await lull(run);
  return { hasHit: () => true };
}

/** History is dropped between a list and its watch. It has hit if the server itself answers that watch with a 410. */
async function compact(run: Run, step: Step): Promise<Injected> {
  const { stage } = run;
  const proxy = stage.proxies[step.side];
  const match = { verb: 'watch', resource: UNCACHED };
  await run.replicas.serving();
  const rule = proxy.hold(match, { times: 1 });
  proxy.breakWatches('reset', match);
  await within(LULL_LIMIT_MS, () => rule.hits.length > 0);
  const slots = SLOTS.filter(({ kind, name }) => kind === configMaps && name !== STILL);
  await makeAll(
    run,
    step.meanwhile.map(({ n }) => changeOf(randomFrom(n), slots[n % slots.length]!)),
  );
  // A watch from the very revision that was compacted, or the one before, loses nothing.
  await run.etcds[step.side].raiseRevision(2);
  await run.etcds[step.side].compact();
  rule.release();
  return { hasHit: () => rule.hits.some(({ hasExpired }) => hasExpired) };
}

async function restartServer(run: Run, step: Step): Promise<Injected> {
  const api = run.stage[step.side];
  await run.replicas.serving();
  const rule = await holdWrite(run, step);
  const wasWatched = run.stage.proxies[step.side].openWatches().length > 0;
  await api.plane.stop();
  rule.release();
  const started = api.plane.start();
  // Whether the host may delete a Pod or a claim is read from the tenant's cluster.
  const isPossible = (change: Change) =>
    step.side === 'host' ? !isOnHost(change) : isOnHost(change) && !change.slot?.kind.isSpentOnce;
  await Promise.all([started, makeAll(run, step.meanwhile.filter(isPossible))]);
  await servesCustomKinds(api);
  await run.replicas.serving();
  return { hasHit: () => wasWatched };
}

export const INJECTORS: Record<FaultType, (run: Run, step: Step) => Promise<Injected>> = {
  drop: atProxy(() => ({ reset: true })),
  delay: atProxy(({ n }) => (n % 5 < 3 ? { delayMs: 50 + n } : { after: async () => sleep(50 + n) })),
  overtake,
  'cut reply': atProxy(
    () => ({ cutReply: true }),
    () => isWrite,
  ),
  '429': atProxy(({ n }) => ({ status: 429, retryAfterSeconds: n % 5 ? undefined : 1 })),
  '500': atProxy(({ n }) => ({ status: 500, lands: n % 2 === 1 })),
  'frozen watch': freezeWatch,
  'broken watch': breakWatch,
  'kill -9': kill,
  SIGSTOP: freeze,
  compaction: compact,
  'server restart': restartServer,
};
