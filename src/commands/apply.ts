import PQueue from 'p-queue';
import type { Bundle, BundleRun } from '../bundle/bundle.js';
import { readPath, type SourceFile } from '../bundle/manifest/files.js';
import { InputProblemCollector } from '../bundle/manifest/input-problems.js';
import { unmatchedIgnoreFields } from '../bundle/apply/ignore-rules.js';
import type { Manifest } from '../bundle/manifest/manifests.js';
import { recordNameOf } from '../bundle/ownership-marks.js';
import { resolveManifests, type ResolveOptions } from '../bundle/apply/resolve-manifests.js';
import { readManifests } from '../bundle/manifest/read-manifests.js';
import { runBundle } from '../bundle/apply/run.js';
import { InputError } from '../yaml/input-error.js';
import { loadRules } from '../config/load.js';
import type { RulesFile } from '../config/schema.js';
import { systemClock } from '../queue/clock.js';
import { BackoffTracker } from '../converge/backoff-tracker.js';
import { RecordStore } from '../converge/record/store.js';
import { ClusterClient } from '../converge/cluster-client.js';
import { connect } from '../kube/client/connect.js';
import { explainError, KubeconfigError } from '../kube/errors.js';
import { ruleProblems } from '../runtime/setup/check-rules.js';
import { Report, type OutcomeListener } from '../runtime/report.js';

export interface ApplyOptions
  extends Pick<Bundle, 'prune' | 'wait' | 'timeoutMs' | 'rollOnConfigChange'>, Pick<BundleRun, 'onWait' | 'signal'> {
  /** The files and folders to read. `-` stands for the result of `readStdin`. */
  readonly paths: readonly string[];
  readonly readStdin: () => Promise<Uint8Array>;
  readonly name: string;
  readonly namespace?: string | undefined;
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
  readonly rulesFile?: string | undefined;
  readonly validate: ResolveOptions['validate'];
  readonly adopt: boolean;
  readonly allowEmpty: boolean;
  readonly mode: 'plan' | 'execute';
  /** Whether blocked objects are tried again. Refused writes are always sent again. */
  readonly retry: boolean;
  readonly onEntry?: OutcomeListener;
  readonly env: NodeJS.ProcessEnv;
}

const STDIN = '<stdin>';
const CONCURRENCY = 16;
const NO_RULES: RulesFile = { replaceRules: [], immutableFields: [] };

async function readRules({ rulesFile, name }: ApplyOptions, inputProblems: InputProblemCollector): Promise<RulesFile> {
  if (rulesFile === undefined) return NO_RULES;
  try {
    const loaded = await loadRules(rulesFile);
    inputProblems.addError(...ruleProblems(loaded, { tenants: [], bundles: [name] }));
    return loaded.value;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    inputProblems.addError(...error.problems);
    return NO_RULES;
  }
}

/** An empty source is an error, because it usually means a failed render or checkout, and would prune everything. */
async function readSources(options: ApplyOptions, inputProblems: InputProblemCollector): Promise<Manifest[]> {
  const sources = new Map<string, Manifest[]>();
  for (const path of new Set(options.paths)) {
    const files: SourceFile[] =
      path === '-' ? [{ name: STDIN, bytes: await options.readStdin() }] : await readPath(path, inputProblems);
    sources.set(path === '-' ? STDIN : path, await readManifests(files, inputProblems, options.signal));
  }
  const all = [...sources.values()].flat();
  if (!options.allowEmpty && !inputProblems.hasErrors && (options.prune || all.length === 0)) {
    const message = `holds no manifests; if that is meant, ${options.prune ? 'consent to pruning with' : 'pass'} --allow-empty`;
    for (const [file, { length }] of sources) if (length === 0) inputProblems.addError({ position: { file }, message });
  }
  return all;
}

async function openCluster({ kubeconfig, context, env, signal }: ApplyOptions): Promise<ClusterClient> {
  try {
    return new ClusterClient(
      await connect({ label: 'the cluster', prefer: 'kubeconfig', kubeconfig, context, env, signal }),
    );
  } catch (error) {
    if (!(error instanceof KubeconfigError)) throw error;
    throw new InputError([{ position: { file: 'kubeconfig' }, message: error.message }]);
  }
}

/** Runs one bundle once. Invalid input throws an `InputError` before anything is written. */
export async function applyOnce(options: ApplyOptions): Promise<Report> {
  const { name, validate, mode, prune, wait, timeoutMs, rollOnConfigChange, onWait, signal } = options;
  const report = new Report(options.onEntry);
  const observer = report.observer();
  const inputProblems = new InputProblemCollector((message) => observer.warned(message));
  const rules = await readRules(options, inputProblems);
  const ignoreFields = rules.ignoreFields ?? [];
  const parsed = await readSources(options, inputProblems);
  // Report errors in the input even if the cluster is unreachable.
  const inputErrorsFirst = (error: unknown): never => {
    inputProblems.throwIfErrors();
    throw error;
  };
  const client = await openCluster(options).catch(inputErrorsFirst);
  const id = { name, namespace: options.namespace ?? client.cluster.defaultNamespace };
  const manifests = await resolveManifests(parsed, { client, id, validate }, inputProblems).catch(inputErrorsFirst);
  inputProblems.throwIfErrors();
  for (const index of unmatchedIgnoreFields(ignoreFields, manifests))
    observer.warned(`ignoreFields[${index}] matches none of the manifests`);

  const record = new RecordStore(client.cluster, recordNameOf(id));
  const queue = new PQueue({ concurrency: CONCURRENCY });
  const run: BundleRun = {
    bundle: {
      id,
      client,
      rules,
      prune,
      wait,
      timeoutMs,
      rollOnConfigChange,
      adopt: options.adopt ? 'always' : 'never',
      onDrift: 'revert',
      ignoreRules: { ignoreFields, enforcesReplicas: true, staysDeleted: () => false },
    },
    context: { mode, record, backoff: new BackoffTracker(systemClock), retry: options.retry ? 'all' : 'refused' },
    limit: async (task) => queue.add(task),
    observer,
    onWait,
    signal,
  };
  try {
    await record.load();
    await runBundle(run, manifests);
  } catch (error) {
    observer.failed(signal.aborted ? 'interrupted; run it again to finish' : explainError(error));
  }
  return report;
}
