// The certificates with which a tenant's API server and a gateway trust each other.
import { createAuthority } from '../../../src/pki/in-memory-authority.js';
import type { Sandbox } from '../../../src/sandbox/sandbox.js';
import type { Launch } from './scenario.js';

const authority = await createAuthority('gateway');
const [serving, client] = await Promise.all([
  authority.issueServing(),
  authority.issueClient('kube-apiserver-kubelet-client'),
]);

/** The config of a tenant's gateway, on this port of the loopback address. */
export function gatewayOn(launch: Launch, port: number) {
  const address = `127.0.0.1:${port}`;
  return {
    listen: address,
    address,
    certificate: launch.file('tls.crt', serving.certPem),
    key: launch.file('tls.key', serving.keyPem),
    ca: launch.file('ca.crt', serving.caPem),
  };
}

/** Has an API server present its client certificate to every webhook, since each case has its own port. */
export function admissionFlag(sandbox: Sandbox): string {
  const user = {
    'client-certificate': sandbox.addFile('webhook-client.crt', client.certPem),
    'client-key': sandbox.addFile('webhook-client.key', client.keyPem),
  };
  const kubeconfig = { apiVersion: 'v1', kind: 'Config', users: [{ name: '*', user }] };
  const kubeConfigFile = sandbox.addFile('webhook.kubeconfig', JSON.stringify(kubeconfig));
  const apiVersion = 'apiserver.config.k8s.io/v1';
  const configuration = { apiVersion, kind: 'WebhookAdmissionConfiguration', kubeConfigFile };
  const plugins = [{ name: 'MutatingAdmissionWebhook', configuration }];
  const admission = JSON.stringify({ apiVersion, kind: 'AdmissionConfiguration', plugins });
  return `--admission-control-config-file=${sandbox.addFile('admission.json', admission)}`;
}
