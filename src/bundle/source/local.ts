import { createHash } from 'node:crypto';
import { resolve } from 'node:path';
import type { BundleConfig } from '../../config/bundle-schema.js';
import { stableJson } from '../../json/text.js';
import type { Json } from '../../json/value.js';
import type { SourceFile } from '../manifest/files.js';
import type { SourceContext } from './command.js';
import type { BundleSource } from './bundle-source.js';
import { SourceError } from './errors.js';
import { render } from './render/render.js';
import { SourceTree } from './tree.js';

const READ_ATTEMPTS = 3;

function digestOf(files: readonly SourceFile[]): string {
  const digest = createHash('sha256');
  for (const { name, bytes } of files) digest.update(`${name}\0${bytes.length}\0`).update(bytes);
  return digest.digest('hex');
}

export function inlineSource(inline: string | readonly Json[]): BundleSource {
  const documents =
    typeof inline === 'string'
      ? [{ name: 'inline', bytes: Buffer.from(inline) }]
      : inline.map((object, index) => ({ name: `inline[${index}]`, bytes: Buffer.from(stableJson(object)) }));
  const revision = digestOf(documents);
  return {
    revision: async () => Promise.resolve(revision),
    read: async () => Promise.resolve({ revision, documents }),
  };
}

export function folderSource(path: string, bundle: BundleConfig, context: SourceContext): BundleSource {
  const { helm, kustomize } = bundle.source;
  const revision = async (): Promise<string> => {
    const { tree, entry } = await SourceTree.open(path);
    // The values files of a packaged chart are in the same folder as the archive.
    const valuesFiles = (helm?.valuesFiles ?? []).map((file) => resolve(tree.root, entry, file));
    const selection = { of: helm || kustomize ? 'revision' : 'manifests' } as const;
    // The result is stored as the applied revision, so the way in which it is computed must not change.
    const digest = createHash('sha256');
    for (const start of [entry, ...valuesFiles]) {
      for (const file of await tree.list(start, selection)) {
        digest.update(`${file.name}\0${file.sizeBytes}\0`);
        await tree.stream(file, (chunk) => digest.update(chunk));
      }
    }
    return digest.digest('hex');
  };
  return {
    revision,
    // Read again if the folder changed meanwhile. A mix of two revisions could lack manifests, which would be pruned.
    read: async ({ capabilities } = {}) => {
      for (let attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        const before = await revision();
        const { tree, entry } = await SourceTree.open(path);
        const documents = await render(tree, entry, bundle, context, capabilities);
        if ((await revision()) === before) return { revision: before, documents };
      }
      throw new SourceError(`${path} keeps changing while it is read`);
    },
  };
}
