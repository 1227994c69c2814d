import { merged } from './bundle.js';

export const configMap = (name: string, data: any, rest: any = {}) =>
  merged({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, immutable: true, data }, rest);

export const service = (name: string, spec: any = {}) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name },
  spec: merged({ selector: { app: name }, ports: [{ port: 80 }] }, spec),
});

export const podTemplate = (image = 'example.test/app:1', labels: any = { app: 'web' }) => ({
  metadata: { labels },
  spec: { containers: [{ name: 'app', image }] },
});

const workload = (kind: string, spec: any) => ({
  apiVersion: 'apps/v1',
  kind,
  metadata: { name: 'web' },
  spec: merged({ replicas: 2, selector: { matchLabels: { app: 'web' } }, template: podTemplate() }, spec),
});

export const deployment = (spec: any = {}) => workload('Deployment', spec);

export const claimTemplate = (name: string, storage = '1Gi', storageClassName = 'node-growing') => ({
  metadata: { name },
  spec: { accessModes: ['ReadWriteOnce'], storageClassName, resources: { requests: { storage } } },
});

export const statefulSet = (spec: any = {}) =>
  workload('StatefulSet', { serviceName: 'web', volumeClaimTemplates: [claimTemplate('data')], ...spec });

/** The classes whose claims the stand-in node binds. */
export const CLASSES = ['growing', 'fixed'].map((kind) => ({
  apiVersion: 'storage.k8s.io/v1',
  kind: 'StorageClass',
  metadata: { name: `node-${kind}` },
  provisioner: 'example.test/node',
  allowVolumeExpansion: kind === 'growing',
}));

export const PARALLEL = { podManagementPolicy: 'Parallel' };
export const DELETES_CLAIMS = { persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' } };
