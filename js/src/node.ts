// The parts of Node that are used. They are imported at run time, so no bundler sees them.
import { nodeModule } from "../core/host.js";

export interface NodePort {
  postMessage(message: unknown): void;
  on(event: "message" | "error" | "exit", listener: (value: never) => void): void;
}

interface NodeWorker extends NodePort {
  ref(): void;
  unref(): void;
  terminate(): Promise<number>;
}

interface Modules {
  fs: {
    constants: { O_RDWR: number; O_CREAT: number };
    closeSync(file: number): void;
    existsSync(path: string): boolean;
    fstatSync(file: number): { size: number };
    fsyncSync(file: number): void;
    mkdirSync(path: string, options: { recursive: true }): void;
    openSync(path: string, flags: number): number;
    readdirSync(path: string): string[];
    readFileSync(path: string, encoding: "utf8"): string;
    readSync(file: number, bytes: Uint8Array, start: number, length: number, at: number): number;
    renameSync(from: string, to: string): void;
    rmSync(path: string, options: { recursive: true; force: true }): void;
    statfsSync(path: string): { bavail: number; bsize: number };
    statSync(path: string, options: { throwIfNoEntry: false }): { size: number; isFile(): boolean } | undefined;
    writeFileSync(path: string, text: string): void;
    writeSync(file: number, bytes: Uint8Array, start: number, length: number, at: number): number;
  };
  os: { homedir(): string };
  path: { basename(path: string): string; dirname(path: string): string; resolve(path: string): string };
  url: { fileURLToPath(url: string): string };
  worker_threads: {
    Worker: new (script: URL, options: { execArgv: string[] }) => NodeWorker;
    parentPort: NodePort;
    workerData: unknown;
  };
}

export const fromNode = <Name extends keyof Modules>(name: Name) => nodeModule<Modules[Name]>(name);

export const environment = (name: string): string | undefined =>
  (globalThis as { process?: { env?: Record<string, string> } }).process?.env?.[name] || undefined;
