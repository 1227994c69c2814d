import { at, textAt, type JsonObject } from '../../json/value.js';
import type { Cluster } from './cluster.js';

/** The attributes of one access review. */
export interface ResourceAttributes extends JsonObject {
  verb: string;
  group: string;
  resource: string;
  subresource?: string | undefined;
  /** Undefined for a cluster-wide permission. */
  namespace?: string | undefined;
  name?: string | undefined;
}

/** Asks the API server whether our credential has one RBAC permission. */
export async function isAllowed(cluster: Cluster, resourceAttributes: ResourceAttributes): Promise<boolean> {
  const answer = await cluster.request({
    method: 'POST',
    path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
    body: { apiVersion: 'authorization.k8s.io/v1', kind: 'SelfSubjectAccessReview', spec: { resourceAttributes } },
  });
  return at(answer, 'status', 'allowed') === true;
}

/** Asks the API server for the user name of our credential. */
export async function readUserName(cluster: Cluster): Promise<string> {
  const answer = await cluster.request({
    method: 'POST',
    path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
    body: { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' },
  });
  const name = textAt(answer, 'status', 'userInfo', 'username');
  if (!name) throw new Error(`${cluster.label} did not tell vcsync its user name`);
  return name;
}
