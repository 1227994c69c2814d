import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { BundleConfig } from '../../config/bundle-schema.js';
import type { GitConfig } from '../../config/source-schema.js';
import type { SourceContext } from './command.js';
import type { Source } from './contract.js';
import { SourceError } from './errors.js';
import { GitCache } from './git-cache.js';
import { COMMIT_ID, GitClient } from './git-client.js';
import { render } from './render.js';
import { withScratch } from './scratch.js';
import { Tree } from './tree.js';

/**
 * A poll lists refs and fetches nothing. Each read has a checkout of its own. That lies outside the cache, which may be
 * deleted at any time: files missing from a checkout would look dropped, and be pruned.
 */
export function gitSource(git: GitConfig, bundle: BundleConfig, context: SourceContext): Source {
  const client = new GitClient(git, context);
  const cache = new GitCache(context.env, client.url, git.ref);

  const checkOut = async (scratch: string, known?: string): Promise<{ commit: string; files: string }> => {
    const from = async (repository: string, commit: string): Promise<{ commit: string; files: string }> => {
      const attempt = await mkdtemp(join(scratch, 'checkout-'));
      const files = await mkdtemp(join(attempt, 'files-'));
      await client.checkOut(repository, commit, files, attempt);
      return { commit, files };
    };
    let tip = known === undefined ? await client.tip() : undefined;
    const wanted = known ?? tip?.commit ?? '';
    const cached = await cache.find(wanted);
    try {
      if (cached !== undefined) return await from(cached, wanted);
    } catch (error) {
      if (!(error instanceof SourceError)) throw error;
      await cache.drop(wanted);
    }
    // Not every server gives out a commit by its ID, so the ref is asked for while it is there.
    tip ??= await client.tip();
    const toFetch = tip.commit === wanted ? tip : { ref: wanted, commit: wanted };
    return cache.withScratch(async (incoming) => {
      const repository = join(incoming, 'repository');
      const checkout = await from(repository, await client.fetch(toFetch, repository));
      await cache.keep(checkout.commit, repository);
      return checkout;
    });
  };

  return {
    revision: async () => (await client.tip()).commit,
    read: async (known) =>
      withScratch(tmpdir(), 'TMPDIR', async (scratch) => {
        const { commit, files } = await checkOut(scratch, COMMIT_ID.test(known ?? '') ? known : undefined);
        const { tree } = await Tree.open(files, `${client.url} at ${commit.slice(0, 12)}`);
        return { revision: commit, documents: await render(tree, git.path, bundle, context) };
      }),
  };
}
