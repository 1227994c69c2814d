import { resourceName, type Resource } from '../../kube/object.js';

const BUILT_IN = 'every other built-in resource';
const CUSTOM = 'every other resource';

/** The order in which resources are applied. Everything that an object refers to is in an earlier stage. */
const STAGES: readonly (readonly string[])[] = [
  ['namespaces'],
  ['customresourcedefinitions.apiextensions.k8s.io'],
  [
    'serviceaccounts',
    'roles.rbac.authorization.k8s.io',
    'clusterroles.rbac.authorization.k8s.io',
    'storageclasses.storage.k8s.io',
    'volumeattributesclasses.storage.k8s.io',
    'csidrivers.storage.k8s.io',
    'priorityclasses.scheduling.k8s.io',
    'runtimeclasses.node.k8s.io',
    'ingressclasses.networking.k8s.io',
    'networkpolicies.networking.k8s.io',
    'limitranges',
    'configmaps',
  ],
  [
    // The token controller deletes a token Secret whose ServiceAccount does not exist.
    'secrets',
    'rolebindings.rbac.authorization.k8s.io',
    'clusterrolebindings.rbac.authorization.k8s.io',
    'persistentvolumes',
    'services',
  ],
  // A new ResourceQuota rejects creates until its controller has counted the usage, so it comes just before Pods.
  ['persistentvolumeclaims', 'resourcequotas'],
  [BUILT_IN],
  [CUSTOM],
  ['horizontalpodautoscalers.autoscaling', 'verticalpodautoscalers.autoscaling.k8s.io', 'scaledobjects.keda.sh'],
  // These send other requests to a server, so that server must be deployed first.
  [
    'apiservices.apiregistration.k8s.io',
    'mutatingwebhookconfigurations.admissionregistration.k8s.io',
    'validatingwebhookconfigurations.admissionregistration.k8s.io',
    'mutatingadmissionpolicybindings.admissionregistration.k8s.io',
    'validatingadmissionpolicybindings.admissionregistration.k8s.io',
  ],
];

const BUILT_IN_GROUP = /^[^.]*$|^[^.]+\.k8s\.io$/;

function stageOf(resource: Resource): number {
  const find = (name: string): number => STAGES.findIndex((stage) => stage.includes(name));
  const listed = find(resourceName(resource));
  return listed >= 0 ? listed : find(BUILT_IN_GROUP.test(resource.group) ? BUILT_IN : CUSTOM);
}

/** Groups the items by stage. Items of one stage keep their order, and do not depend on each other. */
export function inStages<T extends { readonly resource: Resource }>(items: readonly T[]): T[][] {
  const stages = STAGES.map((): T[] => []);
  for (const item of items) stages[stageOf(item.resource)]?.push(item);
  return stages.filter((stage) => stage.length > 0);
}
