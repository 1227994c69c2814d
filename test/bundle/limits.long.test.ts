import { expect, it } from 'vitest';
import { InputProblemCollector } from '../../src/bundle/manifest/input-problems.js';
import { manifestsWithinLimits } from '../../src/bundle/manifest/limits.js';

const named = (name: string, rest = '') => `{apiVersion: v1, kind: Pod, metadata: {name: ${name}}${rest}}\n`;
const list = (item: string, length: number) => `[${Array(length).fill(item).join()}]`;

async function read(...texts: string[]) {
  const inputProblems = new InputProblemCollector(() => undefined);
  const files = texts.map((text) => ({ name: 'a.yaml', bytes: Buffer.from(text) }));
  const manifests = await manifestsWithinLimits(files, inputProblems, new AbortController().signal);
  inputProblems.throwSummary();
  return manifests;
}

it('takes 10,000 objects, and refuses one more', async () => {
  const most = `kind: List\nitems: [&a ${named('a').trim()}${',*a'.repeat(9_999)}]`;
  expect(await read(most)).toHaveLength(10_000);
  await expect(read(most, named('b'))).rejects.toThrow('hold more than 10000 objects; split the bundle');
});

it('refuses too much text before it parses any', async () => {
  await expect(read('a: [b', '#'.repeat(32 * 2 ** 20))).rejects.toThrow('larger than 32 MiB');
});

it('adds up what the aliases of all files expand to', async () => {
  const file = named('a', `, a: &a ${'x'.repeat(2 ** 16)}, b: ${list('*a', 240)}`);
  expect(await read(file)).toHaveLength(1);
  await expect(read(...Array(5).fill(file))).rejects.toThrow('more than 64 MiB with their aliases expanded');
});

it('refuses a document of too many tokens, and a file of too many documents', async () => {
  await expect(read(`a: ${list('0', 700_000)}`)).rejects.toThrow(
    'a.yaml:1: one document has more than 2 million tokens',
  );
  await expect(read('---\n'.repeat(50_001))).rejects.toThrow('more than 50,000 documents');
});

it('stops reading noise, and tells the first faults', async () => {
  await expect(read('noise\n---\n'.repeat(5000))).rejects.toThrow(/^a.yaml:1: [^|]* \| a.yaml:3: .* \| and 980 more$/);
});

it('reads each document once where a later one needs the lenient reading', async () => {
  const loose = 'apiVersion: v1\nkind: Pod\nmetadata:\n  name: "b"\n  finalizers: [\nx]\n';
  const manifests = await read([named('a'), loose, named('c')].join('---\n'));
  expect(manifests.map(({ object }) => object.metadata.name)).toEqual(['a', 'b', 'c']);
});

it('refuses one value that is too long before it builds the value', async () => {
  await expect(read(`a: 1\nb: |\n  c${'\n'.repeat(7 * 2 ** 20)}  d`)).rejects.toThrow(/one value is longer than 6 MiB/);
});

it('gives the line of a field in a large List, and keeps large integers and __proto__', async () => {
  const item = (index: number) =>
    `- apiVersion: v1\n  kind: Pod\n  metadata: {name: p${index}}\n  __proto__:\n  - 1\n  - 9007199254740993\n`;
  const last = (
    await read(`kind: List\nitems:\n${Array.from({ length: 500 }, (_, index) => item(index)).join('')}`)
  )[499]!;
  expect(Object.entries(last.object)).toContainEqual(['__proto__', [1, 9007199254740993n]]);
  const paths = [[], ['metadata', 'name'], ['__proto__', 1, 'absent']];
  expect(paths.map((path) => last.positionOf(path).line)).toEqual([2997, 2999, 3002]);
});

it('stops a read when its signal aborts', async () => {
  const stop = new AbortController();
  const files = [{ name: 'a.yaml', bytes: Buffer.from(`a: ${list('0', 600_000)}`) }];
  const reading = manifestsWithinLimits(files, new InputProblemCollector(() => undefined), stop.signal);
  stop.abort(new Error('stopped'));
  await expect(reading).rejects.toThrow('stopped');
});
