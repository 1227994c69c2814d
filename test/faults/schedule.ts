// A seed's faults and changes, as data. Nothing here depends on what happens in a run.
import { configMaps, pods, SLOTS, STILL, type Slot } from './kinds.js';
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

export interface Change {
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

export function changeOf(random: Random, slot: Slot): Change {
  const { kind, name } = slot;
  const deck = deckOf<Action>({
    ...TENANT_WEIGHTS,
    ...HOST_WEIGHTS,
    ...(!kind.isSpentOnce && name !== 'renamed' && OCCUPYING_WEIGHTS),
    ...(kind === configMaps && { deselect: 2 }),
    ...(kind === pods && { 'host delete': 6 }),
  });
  return { action: random.pick(deck), slot, n: random.below(1000) };
}

/** About `size` steps, with every type of fault among them. */
export function roundOf(seed: number, round: number, size = FULL_ROUND): Step[] {
  const random = randomFrom(seed, round);
  let slot = random.pick(CHANGING);
  // Faults do their harm where one object changes several times in a row.
  const changes = (count: number) =>
    Array.from({ length: count }, () => changeOf(random, (slot = random.chance(60) ? slot : random.pick(CHANGING))));
  const deck = FAULT_TYPES.flatMap((type) =>
    Array<FaultType>(Math.ceil((FAULT_WEIGHTS[type] * size) / FULL_ROUND)).fill(type),
  );
  return random.shuffled(deck).map((fault) => ({
    fault,
    side: random.chance(60) ? 'host' : 'virtual',
    n: random.below(1000),
    lasts: 3 + random.below(6),
    changes: STACKING.includes(fault) && random.chance(35) ? [] : changes(1 + random.below(3)),
    meanwhile: changes(2 + random.below(4)),
  }));
}
