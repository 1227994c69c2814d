import { copyFile, readFile, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { isOciRepository, type ChartRepositoryConfig } from '../../../config/chart-schema.js';
import { SourceCache, type CacheLayout } from '../cache.js';
import type { SourceContext } from '../command.js';
import { SourceError } from '../errors.js';
import { digestOfFile, readArchive } from './archive.js';
import { HelmClient } from './helm-client.js';
import { digestInIndex } from './index-file.js';
import { registryState } from './registry-state.js';
import { EXACT_VERSION, formatRevision, parseRevision, type ChartRevision } from './revision.js';

const MAX_ARCHIVE_MIB = 16;
const MAX_INDEX_MIB = 64;

const CACHE_LAYOUT: CacheLayout = {
  folderName: 'charts',
  maxEntriesPerGroup: 2,
  maxEntries: 256,
  maxBytes: 256 * 2 ** 20,
  keepsNewestPerGroup: false,
  sizeOf: async (path) => (await stat(path).catch(() => undefined))?.size ?? 0,
};

/** A version that a repository offers. Its digest is unknown until it is downloaded, unless an index gives it. */
interface Offer {
  readonly version: string;
  readonly digest?: string | undefined;
}

/** One chart in a repository or registry, at a version or range. */
export class RepositoryChart {
  private readonly cache: SourceCache;
  /** The last lookup in an index. It is not repeated while the index stays the same. */
  private lastLookup: { readonly key: string; readonly offer: Offer } | undefined;
  /** The last download from a registry, with the registry's state from just before it. */
  private lastPull: { readonly state: string | undefined; readonly revision: ChartRevision } | undefined;

  constructor(
    private readonly config: ChartRepositoryConfig,
    readonly name: string,
    private readonly range: string,
    private readonly context: SourceContext,
  ) {
    // A bundle without these credentials must not get the chart from the cache.
    this.cache = new SourceCache(context.env, CACHE_LAYOUT, [config.repository, name, range, config.passwordFile]);
  }

  /** Asks the repository for the highest matching version. The archive is downloaded only if the digest needs it. */
  async newest(): Promise<ChartRevision> {
    const { config, name, range, context, lastPull } = this;
    const ask = async (): Promise<ChartRevision> =>
      HelmClient.use(config, context, async (helm) => {
        const { version, digest } = await this.offerFor(helm, range);
        return digest === undefined ? this.download(helm, { version }) : { version, digest };
      });
    if (!isOciRepository(config.repository)) return ask();
    const includesTags = !EXACT_VERSION.test(range);
    const version = includesTags ? (lastPull?.revision ?? (await this.lastUsed()))?.version : range;
    // The state is read first. A push that follows it then shows in the next poll.
    const state =
      version === undefined ? undefined : await registryState(config, { name, version, includesTags }, context);
    if (state !== undefined && state === lastPull?.state) return lastPull.revision;
    this.lastPull = { state, revision: await ask() };
    return this.lastPull.revision;
  }

  /** The revision that was used last, if it is still in the cache. */
  async lastUsed(): Promise<ChartRevision | undefined> {
    return parseRevision((await this.cache.newestId()) ?? '');
  }

  /**
   * Writes the archive of a revision, by default the newest, to `destination`. Returns the revision that it wrote.
   * Its digest differs from `wanted` if the version was published again. The file is a copy, because the cache may be
   * deleted at any time.
   */
  async save(destination: string, wanted?: ChartRevision): Promise<ChartRevision> {
    if (wanted && (await this.copyFromCache(wanted, destination))) return wanted;
    return HelmClient.use(this.config, this.context, async (helm) => {
      const { version, digest } = await this.offerFor(helm, wanted?.version ?? this.range);
      if (digest !== undefined && (await this.copyFromCache({ version, digest }, destination)))
        return { version, digest };
      return this.download(helm, { version, digest }, destination);
    });
  }

  private async copyFromCache(revision: ChartRevision, destination: string): Promise<boolean> {
    const cached = await this.cache.find(formatRevision(revision));
    if (cached === undefined) return false;
    const digest = await copyFile(cached, destination).then(
      async () => digestOfFile(destination),
      () => undefined,
    );
    if (digest !== revision.digest) await this.cache.drop(formatRevision(revision));
    return digest === revision.digest;
  }

  private async offerFor(helm: HelmClient, range: string): Promise<Offer> {
    const { name, config } = this;
    // In a registry, Helm resolves the range when it downloads.
    if (isOciRepository(config.repository)) return { version: range };
    await helm.downloadIndex();
    if ((await stat(helm.indexFile)).size > MAX_INDEX_MIB * 2 ** 20)
      throw new SourceError(`the index of ${config.repository} is larger than ${MAX_INDEX_MIB} MiB`);
    const key = `${await digestOfFile(helm.indexFile)} ${range}`;
    if (this.lastLookup?.key === key) return this.lastLookup.offer;
    const versions = await helm.versionsOf(name, range);
    // Versions that differ only after a "+" match each other.
    const version = versions.includes(range) ? range : versions[0];
    if (version === undefined) {
      const [highest] = await helm.versionsOf(name, '>=0.0.0-0');
      throw new SourceError(
        highest === undefined
          ? `${config.repository} has no chart named ${name}`
          : `${config.repository} has no version of ${name} that matches ${range}; the highest is ${highest}`,
      );
    }
    const offer = { version, digest: digestInIndex(await readFile(helm.indexFile, 'utf8'), name, version) };
    this.lastLookup = { key, offer };
    return offer;
  }

  /** Only an archive that is whole, and that has the digest of the offer, enters the cache. */
  private async download(helm: HelmClient, offer: Offer, destination?: string): Promise<ChartRevision> {
    const { name, config } = this;
    return this.cache.withTempDir(async (incoming) => {
      const archive = await helm.pull(name, offer.version, join(incoming, 'download'));
      // Helm names the file after the tag, in which "_" stands for "+".
      const version = isOciRepository(config.repository)
        ? basename(archive, '.tgz')
            .slice(`${basename(name)}-`.length)
            .replaceAll('_', '+')
        : offer.version;
      const label = `the archive of ${name} ${version} from ${config.repository}`;
      if ((await stat(archive)).size > MAX_ARCHIVE_MIB * 2 ** 20)
        throw new SourceError(`${label} is larger than ${MAX_ARCHIVE_MIB} MiB`);
      const digest = await digestOfFile(archive);
      if (offer.digest !== undefined && offer.digest !== digest) {
        throw new SourceError(
          `${label} has the digest ${digest}, but the index says ${offer.digest}; the download is damaged, or the index is out of date`,
        );
      }
      await readArchive(archive, label, []);
      if (destination !== undefined) await copyFile(archive, destination);
      await this.cache.add(formatRevision({ version, digest }), archive);
      return { version, digest };
    });
  }
}
