// A seed's faults and changes, as data. Nothing here depends on what happens in a run.
import {
  certificates,
  claims,
  configMaps,
  PASSING_NAMESPACE,
  pluralOf,
  pods,
  SLOTS,
  STILL,
  type Slot,
} from './kinds.js';
import { deckOf, randomFrom, type Random } from './random.js';

export const FULL_ROUND = 100;

/** How many of each are in a full round. */
const FAULT_WEIGHTS = {
  drop: 12,
  delay: 9,
  overtake: 11,
  'cut reply': 20,
  '429': 6,
  '500': 12,
  'frozen watch': 18,
  'broken watch': 4,
  'kill -9': 3,
  SIGSTOP: 2,
  compaction: 2,
  'server restart': 1,
};

export type FaultType = keyof typeof FAULT_WEIGHTS;
export const FAULT_TYPES = Object.keys(FAULT_WEIGHTS) as FaultType[];
/** These may have no changes of their own, and so strike together with the next step's fault. */
const STACKING: FaultType[] = ['drop', 'delay', 'cut reply', '429', '500'];

const TENANT_WEIGHTS = { put: 10, delete: 3, recreate: 4 };
const HOST_WEIGHTS = { 'host edit': 2, 'host note': 1, 'host delete': 3 };
const OCCUPYING_WEIGHTS = { 'host restore': 1, 'host squat': 1 };

export type Action =
  keyof typeof TENANT_WEIGHTS | keyof typeof HOST_WEIGHTS | keyof typeof OCCUPYING_WEIGHTS | 'deselect';

/** By topic: the changes to what the host shares and to the tenant's namespaces, and how often each is made. */
const SHARING_WEIGHTS = {
  services: {
    'host put Service': 3,
    'host delete Service': 2,
    'host recreate Service': 4,
    'host edit endpoints': 5,
    'tamper with Service': 2,
    'tamper with endpoints': 1,
  },
  pull: {
    'host put Secret': 4,
    'host delete Secret': 1,
    'host recreate Secret': 2,
    'label namespace': 4,
    'tamper with pull': 3,
    'own pull': 4,
  },
  operator: { 'host renew': 4, 'host delete original': 1, 'tamper with import': 2 },
  namespaces: { 'create namespace': 3, 'delete namespace': 1, 'recreate namespace': 2 },
};

export type Topic = keyof typeof SHARING_WEIGHTS;
export type SharingAction = { [One in Topic]: keyof (typeof SHARING_WEIGHTS)[One] }[Topic];
const TOPICS = deckOf<Topic>({ services: 3, pull: 3, operator: 3, namespaces: 2 });
const TOPIC_RESOURCES: Record<Topic, string[]> = {
  services: ['services', 'endpointslices'],
  pull: ['secrets', 'namespaces'],
  operator: ['secrets'],
  namespaces: ['namespaces'],
};

export type Change = SlotChange | SharingChange;

interface SharingChange {
  readonly action: SharingAction;
  readonly slot?: undefined;
  /** One of the resources whose watches carry the change or its result. */
  readonly resource: string;
  readonly n: number;
}

export const resourceOf = (change: Change) => (change.slot ? pluralOf(change.slot.kind) : change.resource);

export interface SlotChange {
  readonly action: Action;
  readonly slot: Slot;
  /** Chooses the content, and between the ways of doing it. */
  readonly n: number;
}

export interface Step {
  readonly fault: FaultType;
  readonly side: 'host' | 'virtual';
  /** Chooses between the forms of the fault. */
  readonly n: number;
  /** For how many steps a fault at the proxy stays. */
  readonly lasts: number;
  /** Made as the fault is set, to give it something to hit. */
  readonly changes: readonly Change[];
  /** Made once it has struck: while the process is dead or frozen, the server down or the write held. */
  readonly meanwhile: readonly Change[];
}

const CHANGING = SLOTS.filter(({ name }) => name !== STILL);
/** These slots are changed together with their topic. */
const TOPIC_SLOTS: Partial<Record<Topic, Slot[]>> = {
  operator: CHANGING.filter(({ kind }) => kind === certificates),
  namespaces: CHANGING.filter(({ namespace }) => namespace === PASSING_NAMESPACE),
};
const hasTopic = (slot: Slot) => Object.values(TOPIC_SLOTS).some((slots) => slots.includes(slot));
const MIRRORED = CHANGING.filter((slot) => !hasTopic(slot));

export function changeOf(random: Random, slot: Slot): Change {
  const { kind, name } = slot;
  const deck = deckOf<Action>({
    ...TENANT_WEIGHTS,
    ...HOST_WEIGHTS,
    ...(!kind.isSpentOnce && name !== 'renamed' && !hasTopic(slot) && OCCUPYING_WEIGHTS),
    ...(kind === configMaps && { deselect: 2 }),
    ...(kind === pods && { 'host delete': 6 }),
  });
  return { action: random.pick(deck), slot, n: random.below(1000) };
}

export function changeIn(random: Random, topic: Topic): Change {
  const slots = TOPIC_SLOTS[topic];
  if (slots && random.chance(45)) return changeOf(random, random.pick(slots));
  const action = random.pick(deckOf<SharingAction>(SHARING_WEIGHTS[topic]));
  return { action, resource: random.pick(TOPIC_RESOURCES[topic]), n: random.below(1000) };
}

/** Adds changes of one topic to most steps, before or after their own. */
function withSharing(random: Random, steps: readonly Step[]): Step[] {
  let topic = random.pick(TOPICS);
  const extended = (changes: readonly Change[]) => {
    const added = Array.from({ length: 1 + random.below(3) }, () => changeIn(random, topic));
    return random.chance(60) ? [...added, ...changes] : [...changes, ...added];
  };
  return steps.map((step) => {
    if (step.changes.length === 0 || random.chance(25)) return step;
    if (random.chance(60)) topic = random.pick(TOPICS);
    return { ...step, changes: extended(step.changes), meanwhile: extended(step.meanwhile) };
  });
}

/** About `size` steps, with every type of fault among them. */
export function roundOf(seed: number, round: number, size = FULL_ROUND): Step[] {
  const random = randomFrom(seed, round);
  let slot = random.pick(MIRRORED);
  // Faults do their harm where one object changes several times in a row.
  const changes = (count: number) =>
    Array.from({ length: count }, () => changeOf(random, (slot = random.chance(60) ? slot : random.pick(MIRRORED))));
  const deck = FAULT_TYPES.flatMap((type) =>
    Array<FaultType>(Math.ceil((FAULT_WEIGHTS[type] * size) / FULL_ROUND)).fill(type),
  );
  const steps = random.shuffled(deck).map((fault): Step => ({
    fault,
    side: random.chance(60) ? 'host' : 'virtual',
    n: random.below(1000),
    lasts: 3 + random.below(6),
    changes: STACKING.includes(fault) && random.chance(35) ? [] : changes(1 + random.below(3)),
    meanwhile: changes(2 + random.below(4)),
  }));
  return withSharing(randomFrom(seed, round, 'sharing'), steps);
}

const RESTORES = {
  'tenant restore': { side: 'virtual', bumpsRevision: false },
  'tenant restore, bumped': { side: 'virtual', bumpsRevision: true },
  'host restore': { side: 'host', bumpsRevision: false },
  'host restore, bumped': { side: 'host', bumpsRevision: true },
} as const;

export type RestoreType = keyof typeof RESTORES;
export const RESTORE_TYPES = Object.keys(RESTORES) as RestoreType[];

export interface Restore {
  readonly fault: RestoreType;
  readonly side: Step['side'];
  readonly bumpsRevision: boolean;
  /** Whether the syncer is stopped during the restore. */
  readonly isSyncerDown: boolean;
  /** At the backup, this slot has a Pod whose copy has no node yet. No change touches it. */
  readonly unscheduled: Slot;
  /** Made between the backup and the restore. */
  readonly changes: readonly Change[];
}

/** One restore of each type. Each loses random changes, the deletion of a PVC, and a new Pod that keeps running. */
export function restoresOf(seed: number, round: number, types: readonly RestoreType[]): Restore[] {
  const random = randomFrom(seed, round, 'restores');
  return random.shuffled(types).map((fault) => {
    const [unscheduled, running] = random.shuffled(MIRRORED.filter(({ kind }) => kind === pods)) as [Slot, Slot];
    const slots = MIRRORED.filter((slot) => slot !== unscheduled && slot !== running);
    const slotOf = (kind: Slot['kind']) => random.pick(slots.filter((slot) => slot.kind === kind));
    const claim = slotOf(claims);
    const changes: Change[] = [
      { action: 'delete', slot: claim, n: 0 },
      ...Array.from({ length: 6 }, () => changeOf(random, random.pick(slots))),
      ...Array.from({ length: 3 }, () => changeIn(random, random.pick(TOPICS))),
      ...[claims, pods].map((kind) => changeOf(random, slotOf(kind))),
      ...(random.chance(60) ? [{ action: 'put', slot: claim, n: random.below(1000) } as const] : []),
      // An odd number deletes a Pod at once, and gives the next one `restartPolicy: Always`.
      { action: 'recreate', slot: running, n: 1 + 2 * random.below(500) },
    ];
    return { fault, ...RESTORES[fault], isSyncerDown: random.chance(25), unscheduled, changes };
  });
}
