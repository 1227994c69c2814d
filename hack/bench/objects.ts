import { randomBytes } from 'node:crypto';
import { chartPod } from './chart-pods.js';

export const configMap = (of: string, name: string): object => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, labels: { of } },
  data: { text: randomBytes(512).toString('hex') },
});

export const secret = (of: string, name: string): object => ({
  metadata: { name, labels: { of } },
  stringData: { text: randomBytes(16).toString('hex') },
});

export const service = (of: string, name: string): object => ({
  metadata: { name, labels: { of } },
  spec: { selector: { app: name }, ports: [{ port: 80, targetPort: 8080 }] },
});

/** Admission gives it a service-account token, as it does nearly every real Pod. */
export const pod = (of: string, name: string): object => ({
  metadata: { name, labels: { of, app: 'web' } },
  spec: {
    containers: [
      {
        name: 'app',
        image: 'example.test/app:1',
        ports: [{ containerPort: 8080 }],
        env: [{ name: 'MODE', value: 'fast' }],
        resources: { requests: { cpu: '10m', memory: '32Mi' } },
      },
    ],
  },
});

/** Whether the Pods are all alike, or as varied as charts make them. */
export type PodVariety = 'uniform' | 'varied';

export const podOf = (variety: PodVariety, of: string, index: number): object =>
  variety === 'uniform' ? pod(of, `pod-${index}`) : chartPod(of, `pod-${index}`, index);
