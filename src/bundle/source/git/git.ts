import { mkdtemp, realpath } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { BundleConfig } from '../../../config/bundle-schema.js';
import type { GitConfig } from '../../../config/git-schema.js';
import type { HelmCapabilities } from '../../../converge/record/runs.js';
import type { SourceContext } from '../command.js';
import type { SourceSnapshot, BundleSource } from '../bundle-source.js';
import { RepositoryReadError } from '../errors.js';
import { GitCache } from './cache.js';
import { COMMIT_ID, GitClient } from './client.js';
import { GitFiles } from './files.js';
import { render } from '../render/render.js';
import { withTempDir } from '../temp-dir.js';
import { SourceTree } from '../tree.js';

/**
 * A poll lists refs and fetches nothing. A read checks out only the files that it needs. The checkout is outside the
 * cache, because the cache may be deleted at any time, and the objects of a missing file would be pruned.
 */
export function gitSource(git: GitConfig, bundle: BundleConfig, context: SourceContext): BundleSource {
  const client = new GitClient(git, context);
  const cache = new GitCache(context.env, client.url, git.ref);

  const read = async (tempDir: string, known?: string, capabilities?: HelmCapabilities): Promise<SourceSnapshot> => {
    const from = async (repository: string, commit: string): Promise<SourceSnapshot> => {
      const root = await realpath(await mkdtemp(join(tempDir, 'files-')));
      const files = new GitFiles(client, { repository, id: commit }, root, tempDir);
      const tree = new SourceTree(root, `${client.url} at ${commit.slice(0, 12)}`, files);
      return { revision: commit, documents: await render(tree, git.path, bundle, context, capabilities) };
    };
    let resolved = known === undefined ? await client.resolveRef() : undefined;
    const wanted = known ?? resolved?.commit ?? '';
    const cached = await cache.find(wanted);
    try {
      if (cached !== undefined) return await from(cached, wanted);
    } catch (error) {
      if (!(error instanceof RepositoryReadError)) throw error;
      await cache.drop(wanted);
    }
    // Not every server lets a client fetch by commit ID, so fetch the ref while it still points to that commit.
    resolved ??= await client.resolveRef();
    const toFetch = resolved.commit === wanted ? resolved : { ref: wanted, commit: wanted };
    return cache.withTempDir(async (incoming) => {
      const repository = join(incoming, 'repository');
      const commit = await client.fetch(toFetch, repository);
      try {
        return await from(repository, commit);
      } finally {
        // Cache the commit after a failure too, so that a retry does not fetch it again.
        await cache.add(commit, repository);
      }
    });
  };

  return {
    revision: async () => (await client.resolveRef()).commit,
    read: async ({ revision = '', capabilities } = {}) =>
      withTempDir(tmpdir(), 'TMPDIR', async (tempDir) =>
        read(tempDir, COMMIT_ID.test(revision) ? revision : undefined, capabilities),
      ),
  };
}
