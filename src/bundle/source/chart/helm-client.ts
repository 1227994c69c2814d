import { mkdir, readdir, writeFile } from 'node:fs/promises';
import { devNull, tmpdir } from 'node:os';
import { join } from 'node:path';
import { isOciRepository, type ChartRepositoryConfig } from '../../../config/chart-schema.js';
import { listAt, textAt, type Json } from '../../../json/value.js';
import { outputOf, type SourceContext } from '../command.js';
import { causeLine, errorTextIn, SourceError } from '../errors.js';
import { withTempDir } from '../temp-dir.js';
import { readCredentials, type Credentials } from './credentials.js';

/** The name under which Helm knows the one repository of its temporary config. */
const ALIAS = 'repository';
const INHERITED_VARIABLES = /^(?:(?:https?|no)_proxy|SSL_CERT_(?:FILE|DIR))$/i;
const DOCKER_HUB = /^(?:registry-1\.|index\.)?docker\.io$/;

function adviceFor(error: string, { passwordFile, plainHttp }: ChartRepositoryConfig): string {
  if (/\b40[13]\b:? (?:unauthorized|forbidden|denied)|credential not found/i.test(error))
    return passwordFile === undefined ? '; set usernameFile and passwordFile' : '; check the user name and password';
  if (error.includes('unknown authority')) return '; set caFile';
  if (error.includes('/v2/') && error.includes('HTTP response to HTTPS client') && !plainHttp)
    return '; set plainHttp: true for a registry without TLS';
  return '';
}

/** Helm's warnings come first, and its last line often says only that something has failed. */
function causeOf(output: string): string {
  const update = /Unable to get an update from.*\n\s*(.*)/.exec(output)?.[1];
  const error = update ?? errorTextIn(output);
  // A download may be redirected to a URL whose query is a signature.
  return error.replace(/(https?:\/\/)(?:[^\s"/]*@)?([^\s"?]*)(?:\?[^\s"]*)?/g, '$1$2');
}

/**
 * Runs Helm against one repository. Helm's config is a private temporary folder, so the user's own repositories, logins
 * and plugins have no effect, and no credential is in an argument. User input always follows a prefix or `=`.
 */
export class HelmClient {
  private constructor(
    private readonly config: ChartRepositoryConfig,
    private readonly credentials: Credentials,
    private readonly home: string,
    private readonly context: SourceContext,
  ) {}

  static async use<T>(
    config: ChartRepositoryConfig,
    context: SourceContext,
    work: (helm: HelmClient) => Promise<T>,
  ): Promise<T> {
    const credentials = await readCredentials(config);
    return withTempDir(tmpdir(), 'TMPDIR', async (home) => {
      const helm = new HelmClient(config, credentials, home, context);
      await helm.writeConfig();
      return work(helm);
    });
  }

  /** The index of an HTTP repository, which `downloadIndex` writes and the other methods read. */
  get indexFile(): string {
    return join(this.home, `${ALIAS}-index.yaml`);
  }

  async downloadIndex(): Promise<void> {
    // Helm 3 exits with 0 after a failed update unless it gets a flag that Helm 4 lacks. So the output is checked too.
    const failure = `cannot read the index of ${this.config.repository}`;
    const output = await this.run(['repo', 'update'], failure);
    if (output.includes('Unable to get an update')) throw new SourceError(this.explain(failure, output));
  }

  /** Lists the versions of a chart in the index that match a range, from the highest to the lowest. */
  async versionsOf(name: string, range: string): Promise<string[]> {
    const chart = `${ALIAS}/${name}`;
    const args = ['search', 'repo', chart, '--versions', `--version=${range}`, '--output=json'];
    const found = JSON.parse(await this.run(args, `cannot look for version ${range} of ${name}`)) as Json;
    return listAt(found).flatMap((item) => (textAt(item, 'name') === chart ? (textAt(item, 'version') ?? []) : []));
  }

  /** Downloads an archive into a new folder, and returns its path. */
  async pull(name: string, version: string, folder: string): Promise<string> {
    const { repository, plainHttp, caFile } = this.config;
    const flags = [...(plainHttp ? ['--plain-http'] : []), ...(caFile === undefined ? [] : [`--ca-file=${caFile}`])];
    const chart = isOciRepository(repository) ? [`${repository}/${name}`, ...flags] : [`${ALIAS}/${name}`];
    const failure = `cannot download ${name} ${version} from ${repository}`;
    await mkdir(folder);
    await this.run(['pull', ...chart, `--version=${version}`, `--destination=${folder}`], failure, folder);
    const [file] = await readdir(folder);
    if (file === undefined) throw new SourceError(`${failure}: Helm saved no file`);
    return join(folder, file);
  }

  private async writeConfig(): Promise<void> {
    const { repository: url, caFile, passCredentials } = this.config;
    const { username, password, base64 } = this.credentials.login ?? {};
    const write = async (file: string, content: object): Promise<void> =>
      writeFile(join(this.home, file), JSON.stringify(content), { mode: 0o600 });
    if (!isOciRepository(url)) {
      const entry = { name: ALIAS, url, username, password, caFile, pass_credentials_all: passCredentials };
      return write('repositories.yaml', { repositories: [entry] });
    }
    const { host } = new URL(url);
    const server = DOCKER_HUB.test(host) ? 'https://index.docker.io/v1/' : host;
    return write('registry.json', { auths: base64 === undefined ? {} : { [server]: { auth: base64 } } });
  }

  private explain(failure: string, output: string): string {
    const { password = '', base64 = '' } = this.credentials.login ?? {};
    const cause = causeOf(output.replaceAll(this.home, '.'));
    return `${failure}: ${causeLine(cause, [password, base64])}${adviceFor(cause, this.config)}`;
  }

  private async run(args: readonly string[], failure: string, folder = this.home): Promise<string> {
    const { home, context } = this;
    const env = {
      ...Object.fromEntries(Object.entries(context.env).filter(([name]) => INHERITED_VARIABLES.test(name))),
      HOME: home,
      TMPDIR: home,
      KUBECONFIG: devNull,
      HELM_REPOSITORY_CONFIG: join(home, 'repositories.yaml'),
      HELM_REPOSITORY_CACHE: home,
      HELM_REGISTRY_CONFIG: join(home, 'registry.json'),
    };
    const explain = (stderr: string, stdout = ''): string =>
      this.explain(failure, `${stdout}\n${stderr}`.replaceAll(folder, '.'));
    const timeoutMs = this.config.timeout.ms;
    return outputOf({ program: 'helm', args, env, timeoutMs, isDownload: true, explain }, context);
  }
}
