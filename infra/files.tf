# S3: who may reach the config's files, the large payloads and the releases.
# The statements here become part of the policies in iam.tf.

locals {
  # A manifest from an earlier release has none of these keys.
  files = try(local.manifest.files, [])
  # `payloads` and `releases` are each the user's own location, or "module", or "elsewhere" if it
  # has keys of its own.
  own = {
    for use in keys(local.bucket_names) :
    use => try([{ bucket = local.manifest[use].bucket, prefix = local.manifest[use].prefix, use = use }], [])
  }

  # The user's locations that a job or a producer can reach. The releases are not among them.
  data_locations = concat(
    [for at in local.files : { bucket = at.bucket, prefix = at.prefix, use = at.read_only ? "read" : "write" }],
    local.own.payloads,
  )
  own_locations    = concat(local.data_locations, local.own.releases)
  module_locations = [for use, bucket in local.module_buckets : { bucket = bucket, prefix = "", use = use }]

  locations = [
    for at in concat(local.own_locations, local.module_locations) : merge(at, {
      bucket_arn = "arn:${local.partition}:s3:::${at.bucket}"
      # To IAM, these three characters start a variable or are wildcards. It takes each as itself
      # when it is written as the name of a variable.
      pattern = format("%s*", join("", [
        for character in split("", at.prefix) :
        contains(["$", "*", "?"], character) ? format("%s{%s}", "$", character) : character
      ]))
    })
  ]
  writable_files     = [for at in local.locations : at if at.use == "write"]
  operator_locations = [for at in local.locations : at if contains(["payloads", "releases"], at.use)]

  object_arns = {
    for use in ["read", "write", "payloads", "releases"] :
    use => distinct([for at in local.locations : "${at.bucket_arn}/${at.pattern}" if at.use == use])
  }

  # What `jobwick doctor` compares with the config, since an operator cannot read the role's policy.
  granted_files = {
    for address, uses in { for at in local.data_locations : "s3://${at.bucket}/${at.prefix}" => at.use... } :
    address => alltrue([for use in uses : use == "read"]) ? "read" : "write"
  }

  listed_patterns = {
    for who, locations in { jobs = local.locations, operator = local.operator_locations } :
    who => { for at in locations : at.bucket_arn => at.pattern... }
  }

  # A statement for each bucket, or one bucket's prefixes could be listed in another. A whole bucket
  # gets no condition: only then does S3 answer 404 for a missing object, which saves a call.
  list_objects = {
    for who, buckets in local.listed_patterns : who => concat(
      [{
        Sid      = "ListBuckets"
        Action   = ["s3:ListBucket"]
        Resource = [for arn, patterns in buckets : arn if contains(patterns, "*")]
      }],
      [
        for index, arn in keys(buckets) : {
          Sid       = "ListPrefixes${index}"
          Action    = ["s3:ListBucket"]
          Resource  = [arn]
          Condition = { StringLike = { "s3:prefix" = distinct(buckets[arn]) } }
        } if !contains(buckets[arn], "*")
      ],
    )
  }

  use_payloads = {
    Sid      = "UsePayloads"
    Action   = ["s3:GetObject", "s3:PutObject"]
    Resource = local.object_arns.payloads
  }

  read_releases = {
    Sid      = "ReadReleases"
    Action   = ["s3:GetObject"]
    Resource = local.object_arns.releases
  }

  # The module's own buckets need no key.
  use_bucket_keys = {
    for who, uses in {
      jobs     = { reads = ["read", "write", "payloads", "releases"], writes = ["write", "payloads"] }
      producer = { reads = [], writes = ["payloads"] }
      operator = { reads = ["payloads", "releases"], writes = ["payloads"] }
      deployer = { reads = ["payloads", "releases"], writes = ["payloads", "releases"] }
      } : who => {
      Sid = "UseBucketKeys"
      Action = [
        for action, needed_for in { "kms:Decrypt" = uses.reads, "kms:GenerateDataKey" = uses.writes } :
        action if anytrue([for at in local.own_locations : contains(needed_for, at.use)])
      ]
      Resource  = var.bucket_kms_key_arns
      Condition = { StringLike = { "kms:ViaService" = ["s3.*.amazonaws.com"] } }
    }
  }

  operate_objects = concat(local.list_objects.operator, [local.use_payloads, local.read_releases])

  s3_statements = {
    jobs = concat(local.list_objects.jobs, [
      local.use_payloads,
      local.read_releases,
      { Sid = "ReadFiles", Action = ["s3:GetObject"], Resource = local.object_arns.read },
      {
        Sid      = "WriteFiles"
        Action   = ["s3:AbortMultipartUpload", "s3:DeleteObject", "s3:GetObject", "s3:PutObject"]
        Resource = local.object_arns.write
      },
      local.use_bucket_keys.jobs,
    ])

    # The tick removes the payloads that nothing refers to, and the uploads of attempts that died.
    control = [
      { Sid = "SweepPayloads", Action = ["s3:DeleteObject"], Resource = local.object_arns.payloads },
      { Sid = "SweepUploads", Action = ["s3:AbortMultipartUpload"], Resource = local.object_arns.write },
      {
        # For an attempt that died before it could note its upload's id. This action cannot be
        # limited to a prefix, so under one that upload stays open, with no part in it.
        Sid      = "FindUploads"
        Action   = ["s3:ListBucketMultipartUploads"]
        Resource = distinct([for at in local.writable_files : at.bucket_arn if at.prefix == ""])
      },
    ]

    # A large payload is noted in the table before it is stored, so without the table these are of no use.
    producer = [
      for statement in [
        { Sid = "StorePayloads", Action = ["s3:PutObject"], Resource = local.object_arns.payloads },
        local.use_bucket_keys.producer,
      ] : statement if var.producers_use_table
    ]

    operator = concat(local.operate_objects, [local.use_bucket_keys.operator])

    # Whoever can write a release chooses the code that runs, so no other policy may.
    deployer = concat(local.operate_objects, [
      {
        Sid      = "WriteReleases"
        Action   = ["s3:AbortMultipartUpload", "s3:DeleteObject", "s3:PutObject"]
        Resource = local.object_arns.releases
      },
      local.use_bucket_keys.deployer,
    ])
  }
}
