import { mkdtemp, realpath } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { BundleConfig } from '../../../config/bundle-schema.js';
import type { GitConfig } from '../../../config/git-schema.js';
import type { HelmCapabilities } from '../../../converge/record/runs.js';
import type { SourceContext } from '../command.js';
import type { SourceContent, BundleSource } from '../bundle-source.js';
import { GitCache } from './cache.js';
import { COMMIT_ID, GitClient } from './client.js';
import { withCachedCommit, type GitCommit } from './commit.js';
import { GitFiles } from './files.js';
import { Submodules } from './submodules.js';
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

  const read = async (tempDir: string, known?: string, capabilities?: HelmCapabilities): Promise<SourceContent> => {
    const from = async (repository: string, commit: string): Promise<SourceContent> => {
      const root = await realpath(await mkdtemp(join(tempDir, 'files-')));
      const label = `${client.url} at ${commit.slice(0, 12)}`;
      const top: GitCommit = {
        id: commit,
        client,
        url: git.url,
        depth: 0,
        withRepository: async (work) => work(repository),
      };
      const submodules = git.submodules ? new Submodules(git, label, context) : undefined;
      const tree = new SourceTree(root, label, new GitFiles(top, submodules, root, tempDir));
      return { revision: commit, documents: await render(tree, git.path, bundle, context, capabilities) };
    };
    let resolved = known === undefined ? await client.resolveRef() : undefined;
    const wanted = known ?? resolved?.commit ?? '';
    const fetch = async (repository: string): Promise<string> => {
      // Not every server lets a client fetch by commit ID, so fetch the ref while it still points to that commit.
      resolved ??= await client.resolveRef();
      return client.fetch(resolved.commit === wanted ? resolved : { ref: wanted, commit: wanted }, repository);
    };
    return withCachedCommit(cache, wanted, fetch, from);
  };

  return {
    revision: async () => (await client.resolveRef()).commit,
    read: async ({ revision = '', capabilities } = {}) =>
      withTempDir(tmpdir(), 'TMPDIR', async (tempDir) =>
        read(tempDir, COMMIT_ID.test(revision) ? revision : undefined, capabilities),
      ),
  };
}
