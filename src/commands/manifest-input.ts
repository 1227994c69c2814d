// Reads and validates what `vcsync apply` and `vcsync replace` are given.
import { resolveManifests, type ResolvedManifest, type ResolveOptions } from '../bundle/apply/resolve-manifests.js';
import { readPath, type SourceFile } from '../bundle/manifest/files.js';
import { InputProblemCollector } from '../bundle/manifest/input-problems.js';
import type { Manifest } from '../bundle/manifest/manifests.js';
import { readManifests } from '../bundle/manifest/read-manifests.js';
import type { BundleId } from '../bundle/ownership-marks.js';
import { loadRules } from '../config/load.js';
import type { RulesFile } from '../config/schema.js';
import { ClusterClient } from '../converge/cluster-client.js';
import type { Observer } from '../converge/observer.js';
import { connect } from '../kube/client/connect.js';
import { KubeconfigError } from '../kube/errors.js';
import { ruleProblems } from '../runtime/setup/check-rules.js';
import { InputError } from '../yaml/input-error.js';

export interface InputOptions {
  /** The files and folders to read. `-` stands for the result of `readStdin`. */
  readonly paths: readonly string[];
  readonly readStdin: () => Promise<Uint8Array>;
  readonly namespace?: string | undefined;
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
  readonly rulesFile?: string | undefined;
  readonly validate: ResolveOptions['validate'];
  readonly env: NodeJS.ProcessEnv;
  readonly signal: AbortSignal;
}

export interface InputPurpose {
  /** The bundle's name. Undefined if the manifests form no bundle. */
  readonly name: string | undefined;
  /** Which sources may hold no manifests. With `someAllowed`, at least one source must hold some. */
  readonly emptySources: 'allAllowed' | 'someAllowed' | 'noneAllowed';
}

export interface ManifestInput {
  readonly client: ClusterClient;
  readonly id: BundleId;
  readonly rules: RulesFile;
  readonly manifests: readonly ResolvedManifest[];
}

export const CONCURRENCY = 16;

const STDIN = '<stdin>';
const NO_RULES: RulesFile = { replaceRules: [], immutableFields: [] };

async function readRules(
  { rulesFile }: InputOptions,
  { name }: InputPurpose,
  inputProblems: InputProblemCollector,
): Promise<RulesFile> {
  if (rulesFile === undefined) return NO_RULES;
  try {
    const loaded = await loadRules(rulesFile);
    inputProblems.addError(...ruleProblems(loaded, { tenants: [], bundles: name === undefined ? [] : [name] }));
    return loaded.value;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    inputProblems.addError(...error.problems);
    return NO_RULES;
  }
}

function emptySourceHint({ name, emptySources }: InputPurpose): string {
  if (name === undefined) return 'check the command that renders them';
  return `if that is meant, ${emptySources === 'noneAllowed' ? 'consent to pruning with' : 'pass'} --allow-empty`;
}

/** An empty source is an error, because it usually means a failed render or checkout, and would prune everything. */
async function readSources(
  options: InputOptions,
  purpose: InputPurpose,
  inputProblems: InputProblemCollector,
): Promise<Manifest[]> {
  const sources = new Map<string, Manifest[]>();
  for (const path of new Set(options.paths)) {
    const files: SourceFile[] =
      path === '-' ? [{ name: STDIN, bytes: await options.readStdin() }] : await readPath(path, inputProblems);
    sources.set(path === '-' ? STDIN : path, await readManifests(files, inputProblems, options.signal));
  }
  const all = [...sources.values()].flat();
  const { emptySources } = purpose;
  if (
    emptySources !== 'allAllowed' &&
    !inputProblems.hasErrors &&
    (emptySources === 'noneAllowed' || all.length === 0)
  ) {
    const message = `holds no manifests; ${emptySourceHint(purpose)}`;
    for (const [file, { length }] of sources) if (length === 0) inputProblems.addError({ position: { file }, message });
  }
  return all;
}

async function openCluster({ kubeconfig, context, env, signal }: InputOptions): Promise<ClusterClient> {
  try {
    return new ClusterClient(
      await connect({ label: 'the cluster', prefer: 'kubeconfig', kubeconfig, context, env, signal }),
    );
  } catch (error) {
    if (!(error instanceof KubeconfigError)) throw error;
    throw new InputError([{ position: { file: 'kubeconfig' }, message: error.message }]);
  }
}

/** Sends only reads. Invalid input throws an `InputError` with every problem that was found. */
export async function readInput(
  options: InputOptions,
  purpose: InputPurpose,
  observer: Observer,
): Promise<ManifestInput> {
  const inputProblems = new InputProblemCollector((message) => observer.warned(message));
  const rules = await readRules(options, purpose, inputProblems);
  const parsed = await readSources(options, purpose, inputProblems);
  // Report errors in the input even if the cluster is unreachable.
  const inputErrorsFirst = (error: unknown): never => {
    inputProblems.throwIfErrors();
    throw error;
  };
  const client = await openCluster(options).catch(inputErrorsFirst);
  const id = { name: purpose.name ?? '', namespace: options.namespace ?? client.cluster.defaultNamespace };
  const { validate } = options;
  const manifests = await resolveManifests(parsed, { client, id, validate }, inputProblems).catch(inputErrorsFirst);
  inputProblems.throwIfErrors();
  return { client, id, rules, manifests };
}
