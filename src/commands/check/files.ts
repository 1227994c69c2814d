import { InputProblemCollector } from '../../bundle/manifest/input-problems.js';
import { bundleRecord } from '../../bundle/controller/history.js';
import { manifestsWithinLimits } from '../../bundle/manifest/limits.js';
import type { SourceFile } from '../../bundle/manifest/files.js';
import { parseRevision } from '../../bundle/source/chart/revision.js';
import { findExecutable, type SourceContext } from '../../bundle/source/command.js';
import { discoverCapabilities, openSource } from '../../bundle/source/source.js';
import type { BundleConfig } from '../../config/bundle-schema.js';
import type { GatewayConfig } from '../../config/gateway-schema.js';
import type { TenantConfig } from '../../config/schema.js';
import { gitTransportOf } from '../../config/git-schema.js';
import type { HelmCapabilities } from '../../converge/record/runs.js';
import { checkTlsFiles, readTlsFiles } from '../../gateway/tls-files.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { failedChecks, skippedCheck, type CheckResult } from './result.js';

function programsOf({ source: { git, helm, kustomize } }: BundleConfig): string[] {
  const needs = { git, ssh: git && gitTransportOf(git.url) === 'ssh', helm, kustomize };
  return Object.entries(needs).flatMap(([program, isNeeded]) => (isNeeded ? [program] : []));
}

async function checkProgram(program: string, env: NodeJS.ProcessEnv): Promise<CheckResult> {
  return findExecutable(program, env).then(
    (path): CheckResult => ({ subject: 'program', result: 'ok', message: `${program} is ${path}` }),
    (): CheckResult => ({
      subject: 'program',
      result: 'failed',
      message: `a bundle needs ${program}, which is not on PATH`,
      remedy: `install ${program}, or add its folder to PATH`,
    }),
  );
}

/** The clusters that could be reached. */
export interface ReachableClusters {
  readonly host: Cluster | undefined;
  readonly virtual: Cluster | undefined;
}

async function capabilitiesFor(
  tenant: TenantConfig,
  bundle: BundleConfig,
  { host, virtual }: ReachableClusters,
): Promise<HelmCapabilities | undefined> {
  // An unreachable cluster has been reported already. A chart is then rendered with Helm's built-in capabilities.
  if (!bundle.source.helm || !virtual) return undefined;
  const record = host && bundleRecord(host, tenant, bundle);
  // The record is needed only to tolerate the bundle's own unavailable APIServices, so continue without it.
  await record?.load().catch(() => undefined);
  return discoverCapabilities(virtual, record?.state);
}

/** Names the templates that generate a value, such as a random password. */
function generatedValueWarnings(documents: readonly SourceFile[]): CheckResult[] {
  const names = documents.filter(({ secondRender }) => secondRender).map(({ name }) => name);
  return [...new Set(names)].map((name) => ({
    subject: 'bundle',
    result: 'warning',
    message: `${name} generates a value; an existing object keeps its value, but a new object gets another one`,
    remedy:
      'if the value must outlast its object, or is a name, set it in helm.values or name an existing Secret there',
  }));
}

/** Reads and parses the newest revision, as a run would. Only `plan` checks that the cluster accepts the manifests. */
async function checkSource(
  tenant: TenantConfig,
  bundle: BundleConfig,
  context: SourceContext,
  clusters: ReachableClusters,
): Promise<CheckResult[]> {
  const warnings: CheckResult[] = [];
  const inputProblems = new InputProblemCollector((message) =>
    warnings.push({ subject: 'bundle', result: 'warning', message }),
  );
  try {
    const capabilities = await capabilitiesFor(tenant, bundle, clusters);
    const { revision, documents } = await openSource(bundle, context).read({ capabilities });
    warnings.push(...generatedValueWarnings(documents));
    const manifests = await manifestsWithinLimits(documents, inputProblems, context.signal, bundle.source.helm?.hooks);
    for (const { sizeError } of manifests) if (sizeError) inputProblems.addError(sizeError);
    const count = manifests.length;
    inputProblems.throwIfErrors();
    const what = bundle.source.chart ? `version ${parseRevision(revision)?.version} of its chart` : 'its source';
    const message = `${what} has ${count} ${count === 1 ? 'manifest' : 'manifests'}`;
    const remedy = 'correct its source, or set allowEmpty: true';
    return count > 0 || bundle.allowEmpty
      ? [{ subject: 'bundle', result: 'ok', message }, ...warnings]
      : [{ subject: 'bundle', result: 'failed', message, remedy }, ...warnings];
  } catch (error) {
    return failedChecks('bundle', error, 'correct its source');
  }
}

export async function checkBundles(
  tenant: TenantConfig,
  context: SourceContext,
  clusters: ReachableClusters,
): Promise<CheckResult[]> {
  const { bundles } = tenant;
  const programs = new Map<string, CheckResult>();
  for (const program of new Set(bundles.flatMap(programsOf)))
    programs.set(program, await checkProgram(program, context.env));
  const checks = [...programs.values()];
  for (const bundle of bundles) {
    const lacking = programsOf(bundle).find((program) => programs.get(program)?.result !== 'ok');
    const found = lacking
      ? [skippedCheck('bundle', `not read without ${lacking}`)]
      : await checkSource(tenant, bundle, context, clusters);
    checks.push(...found.map((check) => ({ ...check, message: `bundle ${bundle.name}: ${check.message}` })));
  }
  return checks;
}

export async function checkGateway(gateway: GatewayConfig): Promise<CheckResult[]> {
  try {
    checkTlsFiles(gateway, await readTlsFiles(gateway));
    return [{ subject: 'gateway', result: 'ok', message: `the gateway's certificate is for ${gateway.address.host}` }];
  } catch (error) {
    return failedChecks('gateway', error, 'put the right file there, or correct its path');
  }
}
