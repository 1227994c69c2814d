import { mkdtemp, realpath } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { BundleConfig } from '../../../config/bundle-schema.js';
import type { GitConfig } from '../../../config/source-schema.js';
import type { HelmCapabilities } from '../../../converge/record/runs.js';
import type { SourceContext } from '../command.js';
import type { Snapshot, Source } from '../contract.js';
import { RepositoryReadError } from '../errors.js';
import { GitCache } from './cache.js';
import { COMMIT_ID, GitClient } from './client.js';
import { GitFiles } from './files.js';
import { render } from '../render/render.js';
import { withScratch } from '../scratch.js';
import { Tree } from '../tree.js';

/**
 * A poll lists refs and fetches nothing. Each read checks out the files that it needs, and no others. The checkout lies
 * outside the cache, which may be deleted at any time: files missing from a checkout would look dropped, and be pruned.
 */
export function gitSource(git: GitConfig, bundle: BundleConfig, context: SourceContext): Source {
  const client = new GitClient(git, context);
  const cache = new GitCache(context.env, client.url, git.ref);

  const read = async (scratch: string, known?: string, capabilities?: HelmCapabilities): Promise<Snapshot> => {
    const from = async (repository: string, commit: string): Promise<Snapshot> => {
      const root = await realpath(await mkdtemp(join(scratch, 'files-')));
      const files = new GitFiles(client, { repository, id: commit }, root, scratch);
      const tree = new Tree(root, `${client.url} at ${commit.slice(0, 12)}`, files);
      return { revision: commit, documents: await render(tree, git.path, bundle, context, capabilities) };
    };
    let tip = known === undefined ? await client.tip() : undefined;
    const wanted = known ?? tip?.commit ?? '';
    const cached = await cache.find(wanted);
    try {
      if (cached !== undefined) return await from(cached, wanted);
    } catch (error) {
      if (!(error instanceof RepositoryReadError)) throw error;
      await cache.drop(wanted);
    }
    // Not every server gives out a commit by its ID, so the ref is asked for while it is there.
    tip ??= await client.tip();
    const toFetch = tip.commit === wanted ? tip : { ref: wanted, commit: wanted };
    return cache.withScratch(async (incoming) => {
      const repository = join(incoming, 'repository');
      const commit = await client.fetch(toFetch, repository);
      try {
        return await from(repository, commit);
      } finally {
        // Also after a failure, so that a retry does not fetch the commit again.
        await cache.keep(commit, repository);
      }
    });
  };

  return {
    revision: async () => (await client.tip()).commit,
    read: async ({ revision = '', capabilities } = {}) =>
      withScratch(tmpdir(), 'TMPDIR', async (scratch) =>
        read(scratch, COMMIT_ID.test(revision) ? revision : undefined, capabilities),
      ),
  };
}
