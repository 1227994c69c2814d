import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { valuesFor, type InstalledRelease } from '../../src/operator/api/values.js';

export const CHART_DEFAULTS = parse(readFileSync('config/chart/values.yaml', 'utf8'));
export const EXAMPLE_CLASS = parse(readFileSync('config/examples/tenant-class.yaml', 'utf8'));

export const tenantOf = (spec: object = {}, name = 'shop', namespace = 'team-a'): any => ({
  apiVersion: 'vcsync.io/v1alpha1',
  kind: 'Tenant',
  metadata: { name, namespace },
  spec: { className: 'standard', ...spec },
});

export const classOf = (spec: object = {}, name = 'standard'): any => ({
  apiVersion: 'vcsync.io/v1alpha1',
  kind: 'TenantClass',
  metadata: { name },
  spec,
});

export interface Situation {
  name?: string;
  namespace?: string;
  labels?: Record<string, string>;
  status?: object;
  installed?: InstalledRelease;
}

/** The values or the refusal for a Tenant and a class with these specs. */
export const resolve = (spec: object, classSpec: object = {}, situation: Situation = {}): any =>
  valuesFor({
    tenant: { ...tenantOf(spec, situation.name, situation.namespace), status: situation.status },
    tenantClass: classOf(classSpec),
    namespaceLabels: situation.labels,
    installed: situation.installed,
    chartDefaults: CHART_DEFAULTS,
    operatorValues: { image: { repository: 'registry.example.com/vcsync', tag: '7' } },
  });
