//! The two recipes of the manual, from their trigger to what a person gets.

use std::io::Cursor;

use image::{DynamicImage, GenericImageView, ImageFormat};

use crate::support::*;

on_backends!(
    [embedded: Embedded, aws: Aws]
    an_upload_gets_a_thumbnail,
    a_million_rows_are_exported_in_the_default_memory_and_a_link_is_mailed,
);

async fn place_for(backend: Backend) -> Place {
    if backend == Backend::Aws { Place::aws().await } else { Place::folder().await }
}

async fn an_upload_gets_a_thumbnail(backend: Backend) {
    let place = place_for(backend).await;
    let job = "[jobs.thumbnail]\nplugin = \"@thumbnail\"\nfiles = ['uploads', 'thumbnails']\n\
               [[routes]]\nfrom = 's3'\njob = 'thumbnail'";
    let uploads = place.table("files.uploads", "") + "read_only = true";
    let thumbnails = place_for(backend).await;
    let config = [job, &uploads, &thumbnails.table("files.thumbnails", "")].concat();
    let world = World::new(backend, &config).await;
    let mut png = Cursor::new(Vec::new());
    DynamicImage::new_rgb8(1200, 900).write_to(&mut png, ImageFormat::Png).unwrap();

    let key = "2030/my cat+é.png";
    if let Place::LocalStack { bucket } = &place {
        let queue = format!("{}-default", world.project.config.backend.name());
        let rule = format!(
            "<NotificationConfiguration><QueueConfiguration>\
             <Queue>arn:aws:sqs:us-east-1:000000000000:{queue}</Queue><Event>s3:ObjectCreated:*</Event>\
             </QueueConfiguration></NotificationConfiguration>"
        );
        let request = client().put(format!("{}/{bucket}?notification", localstack())).body(rule);
        request.send().await.unwrap().error_for_status().unwrap();
        place.put(key, png.into_inner()).await;
    } else {
        place.put(key, png.into_inner()).await;
        world
            .send(world.job("thumbnail", json!({ "records": [{ "bucket": "shop", "key": key }] })))
            .await;
    }
    eventually("a thumbnail is made", async || {
        world.drain().await;
        assert!(world.failures().await.is_empty());
        !thumbnails.keys("").await.is_empty()
    })
    .await;
    let jpeg = thumbnails.get("2030/my cat+é.jpg").await.unwrap();
    assert_eq!(image::load_from_memory(&jpeg).unwrap().dimensions(), (200, 150));
}

async fn a_million_rows_are_exported_in_the_default_memory_and_a_link_is_mailed(backend: Backend) {
    let (postgres, smtp, place) =
        tokio::join!(Server::new("postgres"), Server::new("smtp"), place_for(backend));
    postgres
        .sql(
            "CREATE TABLE orders AS
             SELECT n::bigint AS id, 'Customer, no. ' || n AS customer,
                    (n / 100.0)::numeric(12, 2) AS total, date '2030-01-01' + n % 365 AS placed
             FROM generate_series(1, 1000000) n",
        )
        .await;
    let address = format!("127.0.0.1:{}", free_port());
    let mut exports = place.table("files.exports", "exports");
    if backend == Backend::Embedded {
        exports += &format!("public_url = 'http://{address}'");
    }
    let config = format!(
        "[jobs.export-orders]\nplugin = \"@export-orders\"\nsql = ['shop']\nfiles = ['exports']\n\
         mail = true\nonce = true\ntimeout = '10m'\n\
         [[schedules]]\njob = 'export-orders'\ncron = '0 3 * * *'\npayload = {{ to = 'finance@example.test' }}\n\
         [databases.shop]\nurl = '{}'\n[mail]\ntransport = '{}'\nfrom = 'shop@example.test'{exports}",
        postgres.url(),
        smtp.url()
    );
    let world = World::new(backend, &config).await;
    world.clock.set("2030-01-01T02:59:00Z");
    world.pass(2 * MINUTE, 2).await;
    assert_eq!(world.failure_kinds().await, []);

    let text = smtp.mails()[0].body_text(0).unwrap().into_owned();
    assert_has(&text, "1000000 orders");
    let dashboard = world.start(&format!("dashboard --listen {address}")).await;
    dashboard.origin().await;
    let link = text.split_whitespace().last().unwrap();
    let csv = client().get(link).send().await.unwrap().text().await.unwrap();
    assert_eq!(csv.lines().count(), 1_000_001);
    assert_eq!(csv.lines().last(), Some("1000000,\"Customer, no. 1000000\",10000.00,2030-09-23"));
}
