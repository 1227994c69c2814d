import type { GitConfig } from '../../../config/git-schema.js';
import type { SourceContext } from '../command.js';
import { SourceError } from '../errors.js';
import { publicUrl } from './access.js';
import { GitCache } from './cache.js';
import { GitClient, type GitEntry } from './client.js';
import { withCachedCommit, type GitCommit } from './commit.js';
import { hasSameOrigin, resolveSubmoduleUrl, submoduleConfig } from './submodule-url.js';

const MAX_DEPTH = 8;
/** This is half of the commits that the cache holds, so a bundle does not evict its own submodules. */
const MAX_SUBMODULES = 32;
const MAX_GITMODULES_BYTES = 2 ** 20;
const OTHER_ORIGIN_REMEDY =
  "passwordFile is sent only to the scheme, host and port of the source's url, so set up a git credential helper";

/** The entry of a commit that records a submodule. */
export interface Gitlink {
  readonly parent: GitCommit;
  /** The parent's `.gitmodules`, if that is a regular file. */
  readonly gitmodules: GitEntry | undefined;
  readonly pathInParent: string;
  readonly pathInSource: string;
  readonly commitId: string;
}

/** Returns the `url` of the submodule with that `path`. As in git, the last value of a key counts. */
function declaredUrl(settings: ReadonlyMap<string, string>, path: string): string {
  const [pathKey] = [...settings].findLast(([key, value]) => /^submodule\..+\.path$/.test(key) && value === path) ?? [];
  const url = pathKey === undefined ? undefined : settings.get(pathKey.replace(/path$/, 'url'));
  if (!url) throw new SourceError(`.gitmodules has no entry with the path ${path} and a url; add one`);
  return url;
}

/** The submodules that one read of a source needs. */
export class Submodules {
  private readonly opened = new Map<string, GitCommit>();

  constructor(
    private readonly source: GitConfig,
    /** The name of the source in messages. */
    private readonly label: string,
    private readonly context: SourceContext,
  ) {}

  /** Checks the submodule's URL and the limits. The commit is fetched when its repository is first used. */
  async open(link: Gitlink): Promise<GitCommit> {
    const known = this.opened.get(link.pathInSource);
    if (known) return known;
    const { parent, gitmodules } = link;
    // This read is outside the `try`: if the parent's cached repository is damaged, the caller must fetch it again.
    const text =
      gitmodules && gitmodules.sizeBytes <= MAX_GITMODULES_BYTES
        ? await parent.withRepository(async (repository) => parent.client.readBlob(repository, gitmodules.id))
        : '';
    try {
      this.requireWithinLimits(link);
      const settings = await parent.client.parseGitmodules(text);
      const commit = this.submoduleCommit(
        resolveSubmoduleUrl(parent.url, declaredUrl(settings, link.pathInParent)),
        link,
      );
      this.opened.set(link.pathInSource, commit);
      return commit;
    } catch (error) {
      throw error instanceof SourceError ? this.submoduleError(link, error) : error;
    }
  }

  private requireWithinLimits({ parent, gitmodules }: Gitlink): void {
    if (parent.depth >= MAX_DEPTH) throw new SourceError(`submodules are nested more than ${MAX_DEPTH} deep`);
    if (this.opened.size >= MAX_SUBMODULES)
      throw new SourceError(`the bundle needs more than ${MAX_SUBMODULES} submodules; split the bundle`);
    if ((gitmodules?.sizeBytes ?? 0) > MAX_GITMODULES_BYTES) throw new SourceError('.gitmodules is larger than 1 MiB');
  }

  private submoduleCommit(url: string, link: Gitlink): GitCommit {
    const { source, context } = this;
    const credentialsRemedy = hasSameOrigin(url, source.url) ? undefined : OTHER_ORIGIN_REMEDY;
    const client = new GitClient(submoduleConfig(source, url, link.commitId), context, credentialsRemedy);
    // The cache keeps the newest commits of each ref. A submodule has no ref, so its path in the source is used as one.
    const cacheRef = JSON.stringify([publicUrl(source.url), source.ref, link.pathInSource]);
    const cache = new GitCache(context.env, client.url, cacheRef);
    const fetch = async (repository: string): Promise<string> => client.fetch(await client.resolveRef(), repository);
    let failure: SourceError | undefined;
    return {
      id: link.commitId,
      client,
      url,
      depth: link.parent.depth + 1,
      withRepository: async (work) => {
        // `SourceTree.find` repeats a lookup that failed. Repeat the error, so that a timeout is not waited for twice.
        if (failure) throw failure;
        return withCachedCommit(cache, link.commitId, fetch, work).catch((error: unknown) => {
          throw error instanceof SourceError ? (failure = this.submoduleError(link, error)) : error;
        });
      },
    };
  }

  /** The result is never a `RepositoryReadError`, which would make the caller fetch the source's own commit again. */
  private submoduleError({ pathInSource }: Gitlink, cause: SourceError): SourceError {
    return new SourceError(`the submodule ${pathInSource} in ${this.label} cannot be read: ${cause.message}`);
  }
}
