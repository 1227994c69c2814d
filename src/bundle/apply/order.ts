import { resourceName, type Resource } from '../../kube/object.js';

const BUILT_IN = 'every other built-in resource';
const CUSTOM = 'every other resource';

/** Whatever an object needs or names is in an earlier stage. */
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
    // A token Secret is deleted unless its account exists.
    'secrets',
    'rolebindings.rbac.authorization.k8s.io',
    'clusterrolebindings.rbac.authorization.k8s.io',
    'persistentvolumes',
    'services',
  ],
  // A new quota refuses all that it counts until its controller has seen it, so it comes as late as Pods allow.
  ['persistentvolumeclaims', 'resourcequotas'],
  [BUILT_IN],
  [CUSTOM],
  ['horizontalpodautoscalers.autoscaling', 'verticalpodautoscalers.autoscaling.k8s.io', 'scaledobjects.keda.sh'],
  // These put a server in the way of other requests, so it must be there first.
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

/** The stages in which these are applied. Within a stage, they keep their order and do not depend on each other. */
export function inStages<T extends { readonly resource: Resource }>(items: readonly T[]): T[][] {
  const stages = STAGES.map((): T[] => []);
  for (const item of items) stages[stageOf(item.resource)]?.push(item);
  return stages.filter((stage) => stage.length > 0);
}
