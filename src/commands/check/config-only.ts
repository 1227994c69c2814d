import { existsSync } from 'node:fs';
import { GATEWAY_FILES } from '../../config/gateway-schema.js';
import { InputError } from '../../yaml/input-error.js';
import type { Config } from '../../config/schema.js';
import { readYamlFile } from '../../yaml/documents.js';
import { checkTlsFiles, readTlsFiles } from '../../gateway/tls-files.js';
import { listAt, textAt } from '../../json/value.js';
import { explainError } from '../../kube/errors.js';
import type { LazyTenantSetup } from '../../runtime/setup/setup.js';
import { failedChecks, skippedCheck, type CheckResult } from './result.js';

/** As in `run`, only an `InputError` rejects the config. An unreachable cluster does not. */
async function rejectionsBy(subject: CheckResult['subject'], step: () => Promise<unknown>): Promise<CheckResult[]> {
  try {
    await step();
    return [];
  } catch (error) {
    if (error instanceof InputError) return failedChecks('config', error, 'correct the config');
    return [{ subject, result: 'warning', message: `this could not be checked completely: ${explainError(error)}` }];
  }
}

/** Finds what would make `run` reject a tenant. Credentials that do not exist yet, as before an install, are skipped. */
export async function checkTenantConfig(lazyTenant: LazyTenantSetup): Promise<CheckResult[]> {
  const { name, kubeconfig, gateway } = lazyTenant.tenant;
  const hasKubeconfig = kubeconfig === undefined || existsSync(kubeconfig);
  const checks = await rejectionsBy('resources', async () => {
    await lazyTenant.host();
    await lazyTenant.syncSpecs();
  });
  if (!hasKubeconfig)
    checks.push(skippedCheck('cluster', `the kubeconfig ${kubeconfig} is not here, so it was not read`));
  else if (checks.every(({ result }) => result !== 'failed'))
    checks.push(...(await rejectionsBy('cluster', lazyTenant.syncSpecsToRun)));
  if (gateway && GATEWAY_FILES.some((key) => existsSync(gateway[key])))
    checks.push(...(await rejectionsBy('gateway', async () => checkTlsFiles(gateway, await readTlsFiles(gateway)))));
  else if (gateway) checks.push(skippedCheck('gateway', "the gateway's certificate is not here, so it was not read"));
  return checks.map((check) => ({ tenant: name, ...check }));
}

/** Fails for each tenant of the previous config that the new one lacks. It reads only names, so any version will do. */
export async function checkTenantsAreKept(config: Config, previousFile: string): Promise<CheckResult[]> {
  if (!existsSync(previousFile)) return [skippedCheck('config', `there is no previous config at ${previousFile}`)];
  const [previous] = await readYamlFile(previousFile, { repeatedKeys: 'error' });
  const names = config.tenants.map(({ name }) => name);
  return listAt(previous?.value, 'tenants')
    .flatMap((tenant) => textAt(tenant, 'name') ?? [])
    .filter((name) => !names.includes(name))
    .map((name) => ({
      subject: 'config',
      result: 'failed',
      message: `tenant ${name} was renamed or removed; the new config has: ${names.join(', ')}`,
      remedy: `keep the name ${name} (tenant.name in the chart), since the Pods and volumes on the host belong to it`,
    }));
}
