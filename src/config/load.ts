import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import type { KeyPath } from '../json/key-path.js';
import { own } from '../json/value.js';
import { CHART_REPOSITORY_FILES } from './chart-schema.js';
import { GATEWAY_FILES } from './gateway-schema.js';
import { InputError, type Position } from '../yaml/input-error.js';
import { GIT_FILES, gitTransportOf } from './git-schema.js';
import type { SourceConfig } from './source-schema.js';
import { configSchema, rulesFileSchema, type ClusterConfig, type Config, type RulesFile } from './schema.js';
import { validate } from './validate.js';
import { readYamlFile, type YamlDocument } from '../yaml/documents.js';
import { forcedAccountProblems } from './host-namespaces-account.js';
import { namingProblems } from './host-namespaces-naming.js';

export interface LoadedFile<T> {
  value: T;
  /** Returns the position of a key or list item, or of its nearest ancestor if it is absent. */
  positionOf: (path: KeyPath) => Position;
}

/** Validates a parsed config and fills in defaults. It leaves paths as they are written. Throws an `InputError`. */
export function validateConfig(document: YamlDocument): Config {
  const config = validate(configSchema, document);
  const problems = [...namingProblems(document), ...forcedAccountProblems(config, document)];
  if (problems.length > 0) throw new InputError(problems);
  return config;
}

/** Loads a config, fills in defaults and makes paths absolute. Throws an `InputError` that lists every problem. */
export async function loadConfig(file: string): Promise<LoadedFile<Config>> {
  const document = await readOnlyDocument(file);
  if (!document) {
    throw new InputError([{ position: { file }, message: 'the file is empty; it needs apiVersion, kind and tenants' }]);
  }
  // A kubeconfig also has `kind: Config` and is often in the same folder, so the two are easy to confuse.
  if (own(document.value, 'clusters') !== undefined && own(document.value, 'contexts') !== undefined) {
    throw new InputError([
      { position: { file }, message: 'this is a kubeconfig, not a vcsync config; run vcsync init to write a config' },
    ]);
  }
  const config = validateConfig(document);
  const withKubeconfigPath = <T extends ClusterConfig>(cluster: T): T =>
    withAbsolutePaths(cluster, ['kubeconfig'], file);
  const tenants = config.tenants.map((tenant) => ({
    ...withKubeconfigPath(tenant),
    ...(tenant.host && { host: withKubeconfigPath(tenant.host) }),
    ...(tenant.gateway && { gateway: withAbsolutePaths(tenant.gateway, GATEWAY_FILES, file) }),
    bundles: tenant.bundles.map((bundle) => ({ ...bundle, source: sourceWithAbsolutePaths(bundle.source, file) })),
  }));
  return { value: { ...config, host: withKubeconfigPath(config.host), tenants }, positionOf: document.positionOf };
}

/** Loads the file of `apply --rules`, which may be empty. Throws an `InputError` that lists every problem. */
export async function loadRules(file: string): Promise<LoadedFile<RulesFile>> {
  const document = (await readOnlyDocument(file)) ?? { value: {}, positionOf: () => ({ file }) };
  if (own(document.value, 'tenants') !== undefined) {
    const message =
      'this is a config, not a rules file; copy its replaceRules and immutableFields to a file of their own';
    throw new InputError([{ position: { file }, message }]);
  }
  return { value: validate(rulesFileSchema, document), positionOf: document.positionOf };
}

async function readOnlyDocument(file: string): Promise<YamlDocument | undefined> {
  return onlyDocument(await readYamlFile(file, { repeatedKeys: 'error' }));
}

/** Returns a file's only document, or undefined if the file is empty. Throws an `InputError` if it has several. */
export function onlyDocument([first, second]: readonly YamlDocument[]): YamlDocument | undefined {
  if (!second) return first;
  const message = 'a second document starts here; this file takes one, so join them or remove the "---"';
  throw new InputError([{ position: second.positionOf([]), message }]);
}

/** Makes the paths under these keys absolute. A key that is not set stays absent. */
function withAbsolutePaths<Key extends string, T extends Partial<Record<Key, string | undefined>>>(
  settings: T,
  keys: readonly Key[],
  configFile: string,
): T {
  const paths = keys.flatMap((key) => {
    const path = settings[key];
    return path === undefined ? [] : [[key, absolutePath(path, configFile)] as const];
  });
  return { ...settings, ...Object.fromEntries(paths) };
}

function sourceWithAbsolutePaths(written: SourceConfig, configFile: string): SourceConfig {
  const dependencyRepositories = written.dependencyRepositories?.map((one) =>
    withAbsolutePaths(one, CHART_REPOSITORY_FILES, configFile),
  );
  const source = { ...written, ...(dependencyRepositories && { dependencyRepositories }) };
  const { chart, git } = source;
  if (chart) return { ...source, chart: withAbsolutePaths(chart, CHART_REPOSITORY_FILES, configFile) };
  if (!git) return withAbsolutePaths(source, ['path'], configFile);
  const url = gitTransportOf(git.url) === 'path' ? absolutePath(git.url, configFile) : git.url;
  return { ...source, git: withAbsolutePaths({ ...git, url }, GIT_FILES, configFile) };
}

function absolutePath(path: string, configFile: string): string {
  return /^~(?:$|[/\\])/.test(path) ? join(homedir(), path.slice(1)) : resolve(dirname(configFile), path);
}
