// Checks the manual as GitHub renders it: links, anchors, the index and the length of table cells.
import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import GithubSlugger from 'github-slugger';
import { fromMarkdown } from 'mdast-util-from-markdown';
import { gfmFromMarkdown } from 'mdast-util-gfm';
import { toString } from 'mdast-util-to-string';
import { gfm } from 'micromark-extension-gfm';
import { visit } from 'unist-util-visit';
import { describe, expect, test } from 'vitest';

const INDEX = 'docs/README.md';
const MAX_CELL_CHARACTERS = 160;
const ABSOLUTE_URL = /^([a-z][a-z\d+.-]*:|\/\/)/i;
/** A URL such as `https://kubernetes.io/docs/page.md` does not match. */
const DOCS_PATH = /(?<![\w/-])(?:\.\.?\/)*(docs\/[\w./-]+\.md(?:#[\w-]+)?)/g;

interface Link {
  /** The file and the line, as `FILE:LINE`. */
  readonly location: string;
  /** A path from the root of the repository, with an optional `#anchor`. */
  readonly target: string;
}

function parsePage(path: string, markdown: string) {
  const slugger = new GithubSlugger();
  const anchors: string[] = [];
  const links: Link[] = [];
  const longCells: string[] = [];
  visit(fromMarkdown(markdown, { extensions: [gfm()], mdastExtensions: [gfmFromMarkdown()] }), (node) => {
    const location = `${path}:${node.position?.start.line}`;
    if (node.type === 'heading') {
      anchors.push(slugger.slug(toString(node, { includeHtml: false })));
    } else if (node.type === 'tableCell') {
      const { length } = toString(node, { includeHtml: false });
      if (length > MAX_CELL_CHARACTERS) longCells.push(`${location}: ${length} characters`);
    } else if ('url' in node && !ABSOLUTE_URL.test(node.url)) {
      const url = decodeURI(node.url);
      links.push({ location, target: url.startsWith('#') ? path + url : posix.join(posix.dirname(path), url) });
    }
  });
  return { path, anchors, links, longCells };
}

const readPage = (path: string) => parsePage(path, readFileSync(path, 'utf8'));

const manual = readdirSync('docs', { recursive: true, encoding: 'utf8' })
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);
const pages = new Map(['README.md', ...manual].map((path) => [path, readPage(path)]));

function brokenLinks(links: readonly Link[]): string[] {
  return links.flatMap(({ location, target }) => {
    const [path = '', anchor] = target.split('#');
    if (!existsSync(path)) return `${location}: ${path} does not exist`;
    if (!anchor || !path.endsWith('.md')) return [];
    const { anchors } = pages.get(path) ?? readPage(path);
    return anchors.includes(anchor) ? [] : `${location}: ${path} has no heading #${anchor}`;
  });
}

function docsPathsIn(path: string, text: string): Link[] {
  return text
    .split('\n')
    .flatMap((line, index) =>
      [...line.matchAll(DOCS_PATH)].map(([, target]) => ({ location: `${path}:${index + 1}`, target: target! })),
    );
}

describe('the manual', () => {
  test('every relative link leads to a file, and every anchor to a heading', () => {
    expect(brokenLinks([...pages.values()].flatMap(({ links }) => links))).toEqual([]);
  });

  test('the index links to every page', () => {
    const listed = pages.get(INDEX)!.links.map(({ target }) => target.split('#')[0]);
    expect(manual.filter((path) => path !== INDEX && !listed.includes(path))).toEqual([]);
  });

  test(`no table cell has more than ${MAX_CELL_CHARACTERS} characters of visible text`, () => {
    expect([...pages.values()].flatMap(({ longCells }) => longCells)).toEqual([]);
  });

  test('every page that src, config or hack names exists', () => {
    // git leaves out ignored files, such as build output.
    const args = ['ls-files', '-z', '--cached', '--others', '--exclude-standard', 'src', 'config', 'hack'];
    const files = execFileSync('git', args, { encoding: 'utf8' }).split('\0').filter(existsSync);
    const links = files.flatMap((path) => docsPathsIn(path, readFileSync(path, 'utf8')));
    expect(links).not.toEqual([]);
    expect(brokenLinks(links)).toEqual([]);
  });
});

describe('the checks', () => {
  test('report a missing file and a missing heading, and skip URLs and code', () => {
    const markdown = '[a](gone.md) [b](../README.md#gone) [c](https://example.com/x.md) `[d](x.md)`\n\n[e]: lost.md';
    expect(brokenLinks(parsePage('docs/page.md', markdown).links)).toEqual([
      'docs/page.md:1: docs/gone.md does not exist',
      'docs/page.md:1: README.md has no heading #gone',
      'docs/page.md:3: docs/lost.md does not exist',
    ]);
  });

  test('name headings as GitHub does', () => {
    const { anchors } = parsePage('page.md', '# The `a.b/c` key\n## Limits\n## Limits\n```sh\n# comment\n```');
    expect(anchors).toEqual(['the-abc-key', 'limits', 'limits-1']);
  });

  test('count only the visible text of a cell', () => {
    const text = 'x'.repeat(MAX_CELL_CHARACTERS);
    const { longCells } = parsePage('page.md', `| a |\n| - |\n| [\`${text}\`](page.md) |\n| ${text}x |`);
    expect(longCells).toEqual(['page.md:4: 161 characters']);
  });

  test('find a page in a comment, but not in the URL of another site', () => {
    const links = docsPathsIn('a.ts', '// https://example.com/docs/a.md\n// See ../docs/guides/b.md#verify.');
    expect(links).toEqual([{ location: 'a.ts:2', target: 'docs/guides/b.md#verify' }]);
  });
});
