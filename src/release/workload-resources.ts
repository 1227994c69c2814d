import type { Resource } from '../kube/object.js';

const APPS = { group: 'apps', version: 'v1', namespaced: true };

export const DEPLOYMENTS: Resource = { ...APPS, kind: 'Deployment', plural: 'deployments' };
export const STATEFUL_SETS: Resource = { ...APPS, kind: 'StatefulSet', plural: 'statefulsets' };
