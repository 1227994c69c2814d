import { copyFile, mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { devNull, tmpdir } from 'node:os';
import { dirname, join, relative, resolve } from 'node:path';
import type * as z from 'zod';
import type { BundleConfig } from '../../../config/bundle-schema.js';
import {
  chartNameSchema,
  chartRepositorySchema,
  chartVersionSchema,
  repositoryUrlSchema,
} from '../../../config/chart-schema.js';
import { outputOf, type SourceContext } from '../command.js';
import { causeLine, SourceError } from '../errors.js';
import { filesOfChart } from '../render/chart-files.js';
import { withTempDir } from '../temp-dir.js';
import type { SourceTree, TreeEntry } from '../tree.js';
import { missingDependencies, readChartFile, versionOf, type MissingDependency } from './declared-dependencies.js';
import { HelmClient } from './helm-client.js';
import { RepositoryChart } from './repository.js';
import { EXACT_VERSION } from './revision.js';

const MAX_DEPENDENCIES = 64;
const UPDATE_LOCK = 'run helm dependency update, and keep Chart.lock in the source';

function requireValid(schema: z.ZodType, key: string, value: string): void {
  const [issue] = schema.safeParse(value).error?.issues ?? [];
  if (issue) throw new SourceError(`its ${key} ${issue.message.replace(/; leave it out.*/, '')}`);
}

/**
 * Builds copies of charts that have all their dependencies. `helm dependency build` is not used, because it checks no
 * digest, downloads everything each time, and follows a `file://` path to any place.
 */
class DependencyBuilder {
  private count = 0;

  constructor(
    private readonly tree: SourceTree,
    private readonly bundle: BundleConfig,
    private readonly context: SourceContext,
    private readonly tempDir: string,
  ) {}

  /** Returns the folder of the copy. `parents` has the folders of the charts that depend on this one. */
  async build(
    chart: TreeEntry,
    files: readonly TreeEntry[],
    missing: readonly MissingDependency[],
    parents: readonly string[] = [],
  ): Promise<string> {
    const copy = await mkdtemp(join(this.tempDir, 'chart-'));
    await mkdir(join(copy, 'charts'));
    for (const { name, realPath } of files) {
      const path = join(copy, relative(this.tree.nameOf(chart.realPath), name));
      await mkdir(dirname(path), { recursive: true });
      await copyFile(realPath, path);
    }
    for (const dependency of missing) {
      try {
        if (++this.count > MAX_DEPENDENCIES)
          throw new SourceError(`the chart needs more than ${MAX_DEPENDENCIES} dependencies; put some into charts/`);
        requireValid(chartNameSchema, 'name', dependency.name);
        if (dependency.repository.startsWith('file://'))
          await this.addLocal(dependency, chart, join(copy, 'charts'), [...parents, chart.realPath]);
        else await this.addRemote(dependency, join(copy, 'charts'));
      } catch (error) {
        if (!(error instanceof SourceError)) throw error;
        throw new SourceError(`the dependency ${causeLine(dependency.name)}: ${error.message}`);
      }
    }
    return copy;
  }

  private async addLocal(
    { repository, version: range }: MissingDependency,
    parent: TreeEntry,
    destination: string,
    parents: readonly string[],
  ): Promise<void> {
    const { tree, bundle, context } = this;
    const path = repository.slice('file://'.length);
    if (path.startsWith('/')) throw new SourceError('its file:// path must be relative, and stay inside the source');
    const chart = await tree.locate(resolve(parent.realPath, path));
    if (parents.includes(chart.realPath)) throw new SourceError(`${chart.name} depends on itself`);
    const metadata = await readChartFile(tree, chart, 'Chart.yaml');
    if (metadata === undefined) throw new SourceError(`${chart.name} has no Chart.yaml`);
    if (!(await this.matches(versionOf(metadata), range)))
      throw new SourceError(`the version of ${chart.name} does not match ${causeLine(range)}`);
    const entries = await filesOfChart(tree, chart);
    await tree.checkOut(entries);
    const files = entries.filter(({ type }) => type === 'file');
    const copy = await this.build(chart, files, await missingDependencies(tree, chart, files), parents);
    // As a folder, the dependency would be subject to the `.helmignore` of its parent instead of its own.
    await outputOf(
      {
        program: 'helm',
        args: ['package', copy, `--destination=${destination}`],
        env: { HOME: '/nonexistent', KUBECONFIG: devNull },
        timeoutMs: bundle.timeout.ms,
        explain: (stderr) => `helm package failed: ${causeLine(stderr.replaceAll(copy, chart.name))}`,
      },
      context,
    );
  }

  private async addRemote(dependency: MissingDependency, destination: string): Promise<void> {
    const { name, repository } = dependency;
    requireValid(repositoryUrlSchema, 'repository', repository);
    const version = await this.pinnedVersionOf(dependency);
    requireValid(chartVersionSchema, 'version', version);
    const config =
      this.bundle.source.dependencyRepositories?.find((one) => one.repository === repository) ??
      chartRepositorySchema.parse({ repository });
    const chart = new RepositoryChart(config, name, version, this.context);
    const archive = join(destination, `${name.replaceAll('/', '-')}-${version}.tgz`);
    await chart.save(archive, await chart.lastUsed()).catch((error: unknown) => {
      const advisesConfigKey = error instanceof SourceError && /; set [^;]*$/.test(error.message);
      throw advisesConfigKey ? new SourceError(`${error.message}, under source.dependencyRepositories`) : error;
    });
  }

  /** The source must decide the version. Otherwise a restart could render other manifests for the same revision. */
  private async pinnedVersionOf({ version, lock }: MissingDependency): Promise<string> {
    if (lock === 'noFile') {
      const exact = version.replace(/^=\s*/, '');
      if (EXACT_VERSION.test(exact)) return exact;
      throw new SourceError(`its version is a range, and the chart has no Chart.lock; ${UPDATE_LOCK}`);
    }
    if (lock !== 'unlisted' && (await this.matches(lock.version, version))) return lock.version;
    throw new SourceError(`Chart.lock does not agree with Chart.yaml; ${UPDATE_LOCK}`);
  }

  /** Asks Helm, whose rules for ranges differ from npm's, by searching an index that has only this version. */
  private async matches(version: string, range: string): Promise<boolean> {
    if (version === range || range === '') return true;
    requireValid(chartVersionSchema, 'version', range);
    const neverContacted = chartRepositorySchema.parse({ repository: 'https://index.invalid' });
    return HelmClient.use(neverContacted, this.context, async (helm) => {
      const entries = { chart: [{ apiVersion: 'v2', name: 'chart', version }] };
      await writeFile(helm.indexFile, JSON.stringify({ apiVersion: 'v1', entries }));
      return (await helm.versionsOf('chart', range)).length > 0;
    });
  }
}

/**
 * Calls `work` with the path of the chart, or of a temporary copy if dependencies had to be added. The source is never
 * written to. `entries` is the result of `filesOfChart`, and must be checked out.
 */
export async function withDependencies<T>(
  { tree, chart, entries }: { tree: SourceTree; chart: TreeEntry; entries: readonly TreeEntry[] },
  bundle: BundleConfig,
  context: SourceContext,
  work: (path: string) => Promise<T>,
): Promise<T> {
  const files = entries.filter(({ type }) => type === 'file');
  const missing = await missingDependencies(tree, chart, files);
  if (missing.length === 0) return work(chart.realPath);
  return withTempDir(tmpdir(), 'TMPDIR', async (tempDir) => {
    const copy = await new DependencyBuilder(tree, bundle, context, tempDir).build(chart, files, missing);
    return work(copy).catch((error: unknown) => {
      throw error instanceof SourceError ? new SourceError(error.message.replaceAll(copy, chart.name)) : error;
    });
  });
}
