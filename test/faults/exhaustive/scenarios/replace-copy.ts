// The replace strategies that suit a mirrored custom resource. `spec.engine` is write-once on the host alone.
import { isDeepStrictEqual } from 'node:util';
import { differs, sourceUidOf, wasRaced } from '../../books.js';
import { databases } from '../../kinds.js';
import { HOST_NAMESPACE, layoutOf } from '../../layout.js';
import { syncer, type Scenario, type ScenarioStep, type World } from '../scenario.js';
import { checkRecord, problemStatesOf, tenantRecord } from './records.js';

const SOURCE = { apiVersion: databases.apiVersion, kind: databases.kind, metadata: { namespace: 'red', name: 'db' } };
const PLAIN_NAME = layoutOf(false).placeOf('db', 'red').name;
const NOTE = 'example.io/note';
const FIRST = { engine: 'first', size: 1 };
const SECOND = { engine: 'second', size: 2 };
const THIRD = { engine: 'third', size: 3 };

const copiesOf = async ({ host }: World) => host.list(databases.resource, HOST_NAMESPACE);
const isLive = ({ metadata }: any) => !metadata.deletionTimestamp;

async function hasOnlyCopy(world: World, spec: object) {
  const copies = await copiesOf(world);
  return copies.length === 1 && isLive(copies[0]) && isDeepStrictEqual(copies[0].spec, spec);
}

const hasProblems = async (world: World, ...states: string[]) =>
  isDeepStrictEqual(problemStatesOf(await tenantRecord(world)), states);

const isReplacing = async (world: World) => Object.keys((await tenantRecord(world))?.replacing ?? {}).length > 0;

const edit = (spec: object) => async (world: World) => world.virtual.patch(SOURCE, { spec });

/** The tenant creates the Database. The host then gives the copy an annotation, and perhaps a finalizer. */
const creation = (finalizers?: string[]): ScenarioStep[] => [
  {
    name: 'the tenant creates a Database',
    async act({ virtual, notes }) {
      notes.source = await virtual.create({ ...SOURCE, spec: FIRST });
    },
    isDone: async (world) => hasOnlyCopy(world, FIRST),
  },
  {
    name: 'the host annotates the copy',
    async act(world) {
      const [copy] = await copiesOf(world);
      const metadata = { annotations: { [NOTE]: 'kept' }, finalizers };
      world.notes.firstCopy = await world.host.patch(copy, { metadata }, 'operator');
    },
    isDone: async (world) => hasOnlyCopy(world, FIRST),
  },
];

const replacedBy = (spec: typeof FIRST): ScenarioStep => ({
  name: `the tenant changes the engine to ${spec.engine}`,
  act: edit(spec),
  isDone: async (world) => (await hasOnlyCopy(world, spec)) && !(await isReplacing(world)),
});

/** The second replace may begin while the first is interrupted. */
const TWO_REPLACES = [replacedBy(SECOND), { ...replacedBy(THIRD), canStartEarly: isReplacing }];

interface EndState {
  readonly source: object;
  readonly copy: object;
  readonly is: 'the first copy' | 'a new copy with the same name' | 'a new copy with a hashed name';
  readonly problems?: string[];
}

function identityOf({ metadata: { uid, name } }: any, firstCopy: any): string {
  if (uid === firstCopy.metadata.uid) return 'the first copy';
  if (name === PLAIN_NAME) return 'a new copy with the same name';
  return name.startsWith(`${PLAIN_NAME}-`) ? 'a new copy with a hashed name' : name;
}

const endsAs = (end: EndState) => async (world: World) => {
  const { notes } = world;
  const source = await world.virtual.read(SOURCE);
  const { uid } = notes.source.metadata;
  const copies = (await copiesOf(world)).map((copy) => ({
    is: identityOf(copy, notes.firstCopy),
    isLive: isLive(copy),
    spec: copy.spec,
    note: copy.metadata.annotations[NOTE],
    of: sourceUidOf(copy),
  }));
  return [
    ...differs("the tenant's Database", [source?.metadata.uid, source?.spec], [uid, end.source]),
    ...differs('the list of copies', copies, [{ is: end.is, isLive: true, spec: end.copy, note: 'kept', of: uid }]),
    ...checkRecord(await tenantRecord(world), end.problems),
  ];
};

/** `mayGo` says whether the strategy may delete this copy, whose engine the tenant no longer wants. */
function scenarioFor(strategy: string, mayGo: (copy: any, copies: any[]) => boolean) {
  return {
    name: `replace-${strategy}`,
    programs: {
      syncer: syncer(
        { toHost: { [databases.resource]: {} } },
        { replaceRules: [{ match: { kind: databases.kind }, strategy }] },
      ),
    },
    async neededBy(world, side, { resource, name }) {
      if (resource !== 'databases') return undefined;
      if (side === 'virtual') return 'the tenant';
      const [source, copies] = await Promise.all([world.virtual.read(SOURCE), copiesOf(world)]);
      const copy = copies.find(({ metadata }) => metadata.name === name);
      const isNeeded = copy && (copy.spec.engine === source.spec.engine || !mayGo(copy, copies));
      return isNeeded ? 'the Database red/db' : undefined;
    },
  } satisfies Partial<Scenario>;
}

export const replaceBlock: Scenario = {
  ...scenarioFor('block', () => false),
  steps: [
    ...creation(),
    {
      name: 'the tenant changes the engine and the size',
      act: edit(SECOND),
      isDone: async (world) => (await hasProblems(world, 'blocked')) && hasOnlyCopy(world, FIRST),
    },
    {
      name: 'the tenant changes the engine back',
      act: edit({ engine: FIRST.engine }),
      isDone: async (world) => (await hasProblems(world)) && hasOnlyCopy(world, { ...FIRST, size: SECOND.size }),
    },
    {
      name: 'the tenant changes both again',
      act: edit(THIRD),
      isDone: async (world) => hasProblems(world, 'blocked'),
    },
  ],
  check: endsAs({ source: THIRD, copy: { ...FIRST, size: SECOND.size }, is: 'the first copy', problems: ['blocked'] }),
  problems: [/^Blocked: .*spec\.engine/],
};

const resizedOnly = (spec: typeof FIRST): ScenarioStep => ({
  name: `the tenant changes the engine to ${spec.engine}, and the size`,
  act: edit(spec),
  isDone: async (world) => (await hasProblems(world, 'ignored')) && hasOnlyCopy(world, { ...FIRST, size: spec.size }),
});

export const replaceIgnore: Scenario = {
  ...scenarioFor('ignore', () => false),
  steps: [...creation(), resizedOnly(SECOND), { ...resizedOnly(THIRD), canStartEarly: () => true }],
  check: endsAs({ source: THIRD, copy: { ...FIRST, size: THIRD.size }, is: 'the first copy', problems: ['ignored'] }),
  problems: [/^Ignored: .*spec\.engine/],
};

/** Stands in for an operator, which removes its finalizer from a terminating copy. */
async function finalizeCopies(world: World) {
  const ending = (await copiesOf(world)).filter((copy) => !isLive(copy));
  for (const copy of ending) {
    const metadata = { resourceVersion: copy.metadata.resourceVersion, finalizers: null };
    await world.host.patch(copy, { metadata }, 'operator').catch(wasRaced);
  }
  return ending.length > 0;
}

export const replaceRecreate: Scenario = {
  ...scenarioFor('recreate', () => true),
  tend: finalizeCopies,
  steps: [...creation(['example.io/operator']), ...TWO_REPLACES],
  check: endsAs({ source: THIRD, copy: THIRD, is: 'a new copy with the same name' }),
};

export const replaceCreateFirst: Scenario = {
  ...scenarioFor('create-first', (old, copies) => copies.some((copy) => copy !== old && isLive(copy))),
  tend: finalizeCopies,
  steps: [...creation(['example.io/operator']), ...TWO_REPLACES],
  check: endsAs({ source: THIRD, copy: THIRD, is: 'a new copy with a hashed name' }),
};
