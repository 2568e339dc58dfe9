// What scripts/packages/web.py makes for the bundle.
declare const IS_INLINE: boolean;

declare module "*.txt" {
  const text: string;
  export default text;
}

declare module "*.base64.js" {
  const gzipped: string;
  export default gzipped;
}
