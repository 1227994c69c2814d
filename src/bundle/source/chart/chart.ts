import { mkdir, realpath, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join, posix } from 'node:path';
import type { BundleConfig } from '../../../config/bundle-schema.js';
import { isOciRepository, type ChartConfig } from '../../../config/chart-schema.js';
import { helmSchema } from '../../../config/helm-schema.js';
import type { BundleSource, SourceReadOptions, SourceContent } from '../bundle-source.js';
import type { SourceContext } from '../command.js';
import { SourceError } from '../errors.js';
import { localFiles } from '../file-store.js';
import { render } from '../render/render.js';
import { withTempDir } from '../temp-dir.js';
import { SourceTree } from '../tree.js';
import { readArchive } from './archive.js';
import { RepositoryChart } from './repository.js';
import { formatRevision, parseRevision } from './revision.js';

const ARCHIVE_NAME = '.chart.tgz';

/** Without `name`, the last part of an OCI URL is the chart's name, as in `helm install oci://HOST/PATH/NAME`. */
function openChart(config: ChartConfig, context: SourceContext): RepositoryChart {
  const { repository, name, version } = config;
  if (name !== undefined) return new RepositoryChart(config, name, version, context);
  const slash = repository.lastIndexOf('/');
  const parent = { ...config, repository: repository.slice(0, slash) };
  return new RepositoryChart(parent, repository.slice(slash + 1), version, context);
}

/** A path such as `shop/shop` is valid in some registries, so the advice to remove `name` is given only after a failure. */
function withNameAdvice(error: unknown, { repository, name }: ChartConfig): unknown {
  const isRepeated = isOciRepository(repository) && name !== undefined && repository.endsWith(`/${name}`);
  if (!isRepeated || !(error instanceof SourceError)) return error;
  return new SourceError(`${error.message}; if repository is the whole URL of the chart, remove name`);
}

/** Helm renders the archive as it was published. Only the values files are unpacked, into the same folder. */
export function chartSource(config: ChartConfig, bundle: BundleConfig, context: SourceContext): BundleSource {
  const chart = openChart(config, context);
  const helm = bundle.source.helm ?? helmSchema.parse({});
  const valuesFiles = helm.valuesFiles.map((file) => posix.normalize(file));
  const source = { ...bundle.source, helm: { ...helm, valuesFiles: valuesFiles.map((file) => `../${file}`) } };
  const fail = (error: unknown): never => {
    throw withNameAdvice(error, config);
  };

  const read = async (root: string, { revision = '', capabilities }: SourceReadOptions): Promise<SourceContent> => {
    const archive = join(root, ARCHIVE_NAME);
    const saved = await chart.save(archive, parseRevision(revision)).catch(fail);
    const label = `the chart ${chart.name} ${saved.version}`;
    for (const [path, bytes] of valuesFiles.length > 0 ? await readArchive(archive, label, valuesFiles) : []) {
      await mkdir(dirname(join(root, path)), { recursive: true });
      await writeFile(join(root, path), bytes, { flag: 'wx' });
    }
    const tree = new SourceTree(root, label, localFiles);
    const documents = await render(tree, ARCHIVE_NAME, { ...bundle, source }, context, capabilities);
    return { revision: formatRevision(saved), documents };
  };

  return {
    revision: async () => formatRevision(await chart.newest().catch(fail)),
    read: async (options = {}) =>
      withTempDir(tmpdir(), 'TMPDIR', async (tempDir) => read(await realpath(tempDir), options)),
  };
}
