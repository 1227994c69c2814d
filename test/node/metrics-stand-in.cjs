// A stand-in for the host's metrics-server, which runs in a Pod. It measures nothing: each container of each running Pod
// uses the CPU that the Pod's annotation `stand-in/cpu` names. It also reports a container that no tenant wrote.
const { readFileSync } = require('node:fs');
const https = require('node:https');
const { json } = require('node:stream/consumers');

const ROOT = '/apis/metrics.k8s.io/v1beta1';
const apiVersion = 'metrics.k8s.io/v1beta1';
const account = (file) => readFileSync(`/var/run/secrets/kubernetes.io/serviceaccount/${file}`, 'utf8');

async function listPods(path) {
  const options = {
    host: process.env.KUBERNETES_SERVICE_HOST,
    port: process.env.KUBERNETES_SERVICE_PORT,
    path: `/api/v1${path}`,
    ca: account('ca.crt'),
    headers: { authorization: `Bearer ${account('token')}` },
  };
  return (await json(await new Promise((resolve, reject) => https.get(options, resolve).on('error', reject)))).items;
}

function metricsOf({ metadata: { namespace, name, labels, annotations }, spec }) {
  const usage = { cpu: annotations?.['stand-in/cpu'] ?? '1m', memory: '10Mi' };
  const containers = [...spec.containers, { name: 'injected' }].map(({ name }) => ({ name, usage }));
  return { metadata: { namespace, name, labels }, timestamp: new Date().toISOString(), window: '15s', containers };
}

async function answer(url) {
  const [path] = url.split('?');
  const resources = [{ name: 'pods', singularName: '', namespaced: true, kind: 'PodMetrics', verbs: ['get', 'list'] }];
  if (path === ROOT) return { apiVersion: 'v1', kind: 'APIResourceList', groupVersion: apiVersion, resources };
  if (!path.startsWith(ROOT) || !path.endsWith('/pods')) return undefined;
  const running = (await listPods(url.slice(ROOT.length))).filter(({ status }) => status.phase === 'Running');
  return { apiVersion, kind: 'PodMetricsList', metadata: {}, items: running.map(metricsOf) };
}

https
  .createServer({ cert: process.env.CERT, key: process.env.KEY }, (request, response) => {
    answer(request.url).then(
      (body) => response.writeHead(body ? 200 : 404, { 'content-type': 'application/json' }).end(JSON.stringify(body)),
      (error) => response.writeHead(500).end(String(error)),
    );
  })
  .listen(8443);
